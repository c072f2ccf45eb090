//! `amparo demo`: one shop run twice, straight to its providers and through the real gateway.

mod erp;
mod office;
mod providers;
mod script;
mod shop;
mod view;

use std::error::Error;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use amparo_client::Config;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{interval, sleep};
use tokio_util::task::TaskTracker;

use crate::cli::Demo;
use crate::commands::{Exit, print_json, serve};
use crate::server::{Role, Server};
use providers::Providers;
use script::Script;
use shop::{Page, Shop};
use view::View;

const FILE: &str = "amparo.toml";
/// One visitor arrives this often, for the pages of `TRAFFIC` in turn.
const ARRIVAL: Duration = Duration::from_millis(10);
const TRAFFIC: [Page; 10] = {
    use Page::{Catalogue, Payment, Rates, Sale, Shipping};
    [Catalogue, Shipping, Catalogue, Rates, Catalogue, Shipping, Catalogue, Payment, Sale, Shipping]
};

struct Side {
    shop: Arc<Shop>,
    providers: Arc<Providers>,
}

struct Stage {
    script: Script,
    server: Server,
    without: Side,
    with: Side,
    /// It holds the configuration and the store.
    folder: TempDir,
}

fn configure(providers: &Providers, folder: &Path, key: u32) -> Result<Config, Box<dyn Error>> {
    let text = include_str!("amparo.toml").replace("PROVIDERS", &providers.address.to_string());
    std::fs::write(folder.join("erp.key"), script::key(key))?;
    std::fs::write(folder.join(FILE), text)?;
    Ok(Config::load(folder.join(FILE))?)
}

impl Stage {
    async fn set(length: Option<Duration>) -> Result<Stage, Box<dyn Error>> {
        let script = Script::starting_now(length);
        let (direct, behind) = (Providers::start(script)?, Providers::start(script)?);
        let folder = TempDir::new()?;
        let server = Server::start(configure(&behind, folder.path(), 0)?, Some(folder.path().join(FILE))).await?;
        let gateway = server.address(&Role::Gateway).ok_or("the gateway is not listening")?;
        Ok(Stage {
            script,
            server,
            without: Side { shop: Shop::open(format!("http://{}", direct.address), script), providers: direct },
            with: Side { shop: Shop::open(format!("http://{gateway}"), script), providers: behind },
            folder,
        })
    }

    async fn send_visitors(&self, visits: &TaskTracker) {
        let mut arrivals = interval(ARRIVAL);
        for (page, number) in TRAFFIC.into_iter().cycle().zip(1..) {
            arrivals.tick().await;
            for side in [&self.without, &self.with] {
                visits.spawn(side.shop.clone().visit(page, number));
            }
        }
    }
}

pub fn run(args: Demo) -> Exit {
    serve::runtime(None)?.block_on(play(args))
}

fn show(text: &str) {
    // A reader that has left wants no more, and the demo still ends by itself.
    let _ = writeln!(std::io::stdout(), "{text}");
}

async fn play(args: Demo) -> Exit {
    let length = args.seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stage = Stage::set(length).await?;
    let terminal = std::io::stdout().is_terminal();
    let view = View { stage: &stage, colour: terminal && std::env::var_os("NO_COLOR").is_none() };
    let (gateway, admin) =
        stage.server.address(&Role::Gateway).zip(stage.server.address(&Role::Admin)).ok_or("no listeners")?;
    let curl = view::curl_lines(gateway, admin);
    let draw = async {
        let mut frames = interval(Duration::from_millis(if terminal { 200 } else { 1000 }));
        frames.tick().await;
        show(&if terminal { "\x1b[2J".into() } else { format!("{curl}\n") });
        loop {
            frames.tick().await;
            // Home, then each line over the old one: clearing the screen would flicker and drop a selection.
            let inbox = stage.server.gateway.store.inbox().await.unwrap_or_default();
            let screen =
                || format!("\x1b[H{}\n\n{curl}\n\nCtrl-C ends it.\x1b[J", view.live(&inbox)).replace('\n', "\x1b[K\n");
            show(&if terminal { screen() } else { view.line() });
        }
    };
    let visits = TaskTracker::new();
    tokio::select! {
        () = stage.send_visitors(&visits) => {}
        failed = stage.keep_key_fresh() => failed?,
        () = stage.run_office() => {}
        () = draw, if !args.json => {}
        () = sleep(length.unwrap_or_default()), if length.is_some() => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    visits.close();
    visits.wait().await;
    stage.catch_up().await?;
    if args.json {
        return print_json(&view.summary_json());
    }
    show(&format!("\n{}", view.summary()));
    Ok(ExitCode::SUCCESS)
}
