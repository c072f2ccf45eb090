//! The demo's figures as text.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::providers::LOSES_ONE_IN;
use super::shop::{PATIENCE, Page, RECENT, Tally, WORKERS};
use super::{Side, Stage};
use crate::commands::{each, text};

const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const BOLD: u8 = 1;
const DIM: u8 = 2;
const COLUMN: usize = 33;

pub struct View<'a> {
    pub stage: &'a Stage,
    pub colour: bool,
}

fn bar(filled: u64, of: u64, width: u64) -> String {
    let cells = (filled * width).checked_div(of).unwrap_or(0) as usize;
    "█".repeat(cells) + &"·".repeat(width as usize - cells)
}

fn percent(tally: Tally) -> String {
    (tally.served * 100).checked_div(tally.served + tally.lost).map_or("  -".into(), |share| format!("{share:>3}"))
        + "%"
}

pub fn curl_lines(gateway: SocketAddr, admin: SocketAddr) -> String {
    format!(
        "The console: http://{admin}\n\nTry it while it runs:\n  curl -i http://{gateway}/shipping/price\n  curl -i http://{gateway}/rates/usd\n  \
         curl -i http://{gateway}/payments/charges -d '{{\"order\": \"mine\"}}'\n  amparo inbox --admin {admin}\n  amparo report --admin {admin}"
    )
}

impl View<'_> {
    fn paint(&self, style: u8, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }

    fn row(&self, label: &str, cell: impl Fn(&Side) -> (u8, String)) -> String {
        let [without, with] = [&self.stage.without, &self.stage.with].map(cell);
        format!("{label:14}{}{}", self.paint(without.0, &format!("{:COLUMN$}", without.1)), self.paint(with.0, &with.1))
    }

    fn heading(&self, label: &str) -> String {
        self.paint(BOLD, &format!("{label:14}{:COLUMN$}With Amparo", "Without Amparo"))
    }

    fn breakers(&self) -> String {
        let all =
            self.stage.server.gateway.client.status().into_iter().filter(|dependency| dependency.breaker != "off");
        all.map(|dependency| format!("{} {}", dependency.name, dependency.breaker)).collect::<Vec<_>>().join(", ")
    }

    fn double_charges(&self) -> String {
        self.row("charged twice", |side| {
            let (orders, twice) = side.providers.charges();
            (if twice == 0 { GREEN } else { RED }, format!("{twice} of {orders} orders"))
        })
    }

    fn sales(&self) -> String {
        self.row("sales in ERP", |side| {
            let (tally, recorded) = (side.shop.total(Page::Sale), side.providers.sales() as u64);
            let queued = tally.served.saturating_sub(recorded);
            let note = if queued > 0 { format!(", {queued} queued") } else { String::new() };
            (if tally.lost > 0 { RED } else { GREEN }, format!("{recorded} of {}{note}", tally.served + tally.lost))
        })
    }

    fn state(&self) -> (u8, String) {
        let faults = self.stage.script.faults();
        if faults.is_empty() { (GREEN, "every provider is up".into()) } else { (RED, faults) }
    }

    /// The whole screen.
    pub fn live(&self, inbox: &Value) -> String {
        let ((style, state), seconds) = (self.state(), self.stage.script.began.elapsed().as_secs());
        let state = self.paint(style, &state);
        let about = format!(
            "One shop, run twice: {WORKERS} workers, and visitors who leave after {}s.\nIts bank loses one answer in {LOSES_ONE_IN}. Bars: pages served in the last {}s.",
            PATIENCE.as_secs_f64(),
            RECENT.as_secs()
        );
        let mut lines = vec![
            format!("{} {seconds:>3}s  {state}", self.paint(BOLD, "amparo demo")),
            self.paint(DIM, &about),
            String::new(),
            self.heading(""),
        ];
        lines.extend(Page::ALL.map(|page| {
            self.row(page.name(), |side| {
                let tally = side.shop.recent(page);
                let (style, note) = match tally {
                    Tally { lost: 1.., .. } => (RED, ""),
                    Tally { by_fallback: 1.., .. } => (YELLOW, " fallback"),
                    _ => (GREEN, ""),
                };
                (
                    style,
                    format!(
                        "{} {} {:>4}ms{note}",
                        bar(tally.served, tally.served + tally.lost, 10),
                        percent(tally),
                        tally.slowest_ms
                    ),
                )
            })
        }));
        lines.push(self.row("workers busy", |side| {
            let busy = side.shop.busy_workers();
            (
                if busy == WORKERS { RED } else { GREEN },
                format!("{} {busy:>2} of {WORKERS}", bar(busy as u64, WORKERS as u64, 10)),
            )
        }));
        lines.push(self.row("pages lost", |side| {
            let lost: u64 = Page::ALL.iter().map(|page| side.shop.total(*page).lost).sum();
            (if lost == 0 { GREEN } else { RED }, lost.to_string())
        }));
        lines.extend([self.double_charges(), self.sales(), String::new(), format!("Breakers: {}", self.breakers())]);
        let groups: Vec<_> =
            each(&inbox["causes"]).map(|group| format!("{} {}", group["count"], text(&group["cause"]))).collect();
        lines.push(format!("Inbox: {}", if groups.is_empty() { "empty".into() } else { groups.join(", ") }));
        lines.join("\n")
    }

    /// One line, for output that is not a terminal.
    pub fn line(&self) -> String {
        let Stage { script, without, with, .. } = self.stage;
        let side = |side: &Side| {
            format!(
                "catalogue {}, {:>2} workers busy",
                percent(side.shop.recent(Page::Catalogue)),
                side.shop.busy_workers()
            )
        };
        format!(
            "{:>3}s  without: {}   with: {}   {}",
            script.began.elapsed().as_secs(),
            side(without),
            side(with),
            self.state().1
        )
    }

    pub fn summary(&self) -> String {
        let mut lines = vec![self.heading("Pages served")];
        lines.extend(Page::ALL.map(|page| {
            self.row(page.name(), |side| {
                let tally = side.shop.total(page);
                let fallback =
                    if tally.by_fallback > 0 { format!(", {} fallback", tally.by_fallback) } else { String::new() };
                (
                    if tally.lost == 0 { GREEN } else { RED },
                    format!("{} ({} of {}{fallback})", percent(tally), tally.served, tally.served + tally.lost),
                )
            })
        }));
        lines.extend([self.double_charges(), self.sales()]);
        lines.join("\n")
    }

    pub fn summary_json(&self) -> Value {
        let side = |side: &Side| {
            let (orders, twice) = side.providers.charges();
            let pages: serde_json::Map<_, _> =
                Page::ALL.iter().map(|page| (page.name().into(), json!(side.shop.total(*page)))).collect();
            json!({ "pages": pages, "orders_charged": orders, "charged_twice": twice, "sales_in_erp": side.providers.sales() })
        };
        json!({ "without": side(&self.stage.without), "with": side(&self.stage.with) })
    }
}
