//! `amparo classify`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use amparo_client::Explanation;
use amparo_client::config::Rules;
use amparo_core::table::Verdict;
use amparo_core::units::show_duration;

use super::{Exit, columns, load_dependency, print, print_json, saved};
use crate::cli::Classify;

const MAX_RESPONSE: u64 = 64 << 20;

pub fn run(path: &Path, args: Classify) -> Exit {
    let (rules, url, file) = match (&args.preset, &args.operands[..]) {
        (Some(preset), file @ ([] | [_])) => (Rules::of_preset(preset)?, None, file.first()),
        (None, [name, file @ ..]) => {
            let dependency = load_dependency(path, name)?;
            (dependency.rules.clone(), Some(dependency.url().clone()), file.first())
        }
        _ => return Err("name either a dependency or --preset, and then at most one file".into()),
    };
    let file = file.filter(|file| *file != "-");
    let shown = file.map_or("standard input", String::as_str);
    let bytes = read(file).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let response = saved::parse(&bytes).map_err(|reason| format!("{shown}: {reason}"))?;
    let target = args.path.map(|path| format!("/{}", path.strip_prefix('/').unwrap_or(&path)));
    let explanation =
        rules.explain(url.as_ref(), args.method, target.as_deref(), args.data.unwrap_or_default().into(), response);
    if args.json {
        return print_json(&explanation);
    }
    print(&describe(&explanation));
    Ok(ExitCode::SUCCESS)
}

fn read(file: Option<&String>) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match file {
        Some(file) => Box::new(File::open(file)?),
        None => Box::new(io::stdin()),
    };
    let mut bytes = Vec::new();
    if source.take(MAX_RESPONSE + 1).read_to_end(&mut bytes)? as u64 > MAX_RESPONSE {
        return Err(io::Error::other("it is larger than the limit of 64MiB"));
    }
    Ok(bytes)
}

fn describe(explanation: &Explanation) -> String {
    let Explanation { cause, verdict, origin, route, .. } = explanation;
    let meaning = match verdict {
        Verdict::Ok => "not a failure",
        Verdict::Retry => "it passes with time, and the request is repeated",
        Verdict::Verify => {
            "the request may have been applied, so it is repeated only under a key or once verified absent"
        }
        Verdict::Park => "it lasts until a person acts, and is not repeated",
        Verdict::Close => "it will never change, and is not repeated",
        Verdict::Unclassified => "no row knows this answer; add one under `causes`",
    };
    let mut lines = vec![
        ["cause".into(), format!("{cause} ({origin} row)")],
        ["verdict".into(), format!("{}: {meaning}", verdict.name())],
        ["route".into(), route.clone()],
    ];
    let wait = explanation.wait_ms.map(|millis| show_duration(Duration::from_millis(millis)));
    for (name, value) in [("wait", &wait), ("error key", &explanation.error_key), ("action", &explanation.action)] {
        lines.extend(value.clone().map(|value| [name.into(), value]));
    }
    lines.extend(
        explanation
            .parts
            .iter()
            .map(|part| [format!("part {}", part.position), format!("{}: {}", part.cause, part.verdict.name())]),
    );
    columns(&lines)
}
