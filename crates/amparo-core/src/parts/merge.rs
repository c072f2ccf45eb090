//! One answer in the provider's shape, from the results of several rounds.

use http::{HeaderValue, StatusCode};

use super::{Gathering, Standing};
use crate::content::{Document, json, splice};
use crate::table::Row;
use crate::template::percent_encode;

/// HTTP clients commonly refuse more than 16 KiB of headers in all.
const MAX_PENDING: usize = 8 << 10;

pub struct Merged<'t> {
    /// `None` if the first answer is already the whole of it, and should go out untouched.
    pub body: Option<String>,
    /// `None` for the provider's own.
    pub status: Option<StatusCode>,
    /// The row of the first part that is not ok, and the value of `Amparo-Pending`.
    pub pending: Option<(&'t Row, HeaderValue)>,
    /// Some part may have been applied with nobody knowing.
    pub doubtful: bool,
    /// The row of each part that is not ok.
    pub rows: Vec<&'t Row>,
    pub any_ok: bool,
}

impl<'t> Gathering<'t> {
    /// `None` if no answer ever had results.
    pub fn merge(&self) -> Option<Merged<'t>> {
        let (text, array) = self.envelope.as_ref()?;
        let pending: Vec<(usize, &Row)> = (self.parts.iter().enumerate())
            .filter_map(
                |(index, part)| if let Standing::Failed(row) = part.standing { Some((index, row)) } else { None },
            )
            .collect();
        let results: Vec<&str> = self.parts.iter().filter_map(|part| part.result.as_deref()).collect();
        // Where no result could be paired, the provider's own text is all that the caller has to go by.
        let body = (!results.is_empty() && json::items(&text[array.clone()]).as_ref() != Some(&results)).then(|| {
            let mut edits = vec![(array.clone(), format!("[{}]", results.join(",")))];
            for span in self.policy.flag.iter().flat_map(|flag| flag.spans(&Document::new(text))) {
                let is_boolean = text[span.clone()].starts_with(['t', 'f']);
                edits.push((
                    span,
                    if is_boolean { (!pending.is_empty()).to_string() } else { pending.len().to_string() },
                ));
            }
            splice(text, edits)
        });
        let missing = results.len() < self.parts.len();
        let status =
            if missing { Some(StatusCode::BAD_GATEWAY) } else { self.policy.status.filter(|_| !pending.is_empty()) };
        let doubtful = self.parts.iter().any(|part| part.doubtful);
        Some(Merged {
            body,
            status,
            pending: pending.first().map(|(_, row)| (*row, self.list(&pending))),
            doubtful,
            rows: pending.iter().map(|(_, row)| *row).collect(),
            any_ok: pending.len() < self.parts.len(),
        })
    }

    /// An RFC 9651 list: each part's id, or its position from 0, with its cause. What does not fit is counted.
    fn list(&self, pending: &[(usize, &Row)]) -> HeaderValue {
        let plain = |c: char| (c.is_ascii_graphic() || c == ' ') && !"\"\\%".contains(c);
        let (mut members, mut length) = (Vec::new(), 0);
        for (index, row) in pending {
            let name = self.parts[*index].id.as_ref().map_or(index.to_string(), |id| {
                let escaped: String =
                    id.chars().map(|c| if plain(c) { c.into() } else { percent_encode(&c.to_string()) }).collect();
                format!("\"{escaped}\"")
            });
            let member = format!("{name};cause={}", row.name);
            length += member.len() + 2;
            if length > MAX_PENDING {
                members.push(format!("more;count={}", pending.len() - members.len()));
                break;
            }
            members.push(member);
        }
        HeaderValue::try_from(members.join(", ")).expect("ids are escaped and cause names are tokens")
    }
}
