//! Passing a provider's answer on to the caller.

use bytes::Bytes;
use http::Response;
use tokio::sync::mpsc;
use tokio::time::timeout_at;

use super::seat::Seat;
use crate::transport::{Answer, Download, Shape};
use crate::{Body, clock};

/// The call keeps its seat until the answer's body has ended.
pub(super) fn relay(answer: Answer, mut seat: Seat) -> Response<Body> {
    let body = match answer.rest {
        None => Body::from(answer.body),
        Some(download) => {
            let (body, sender) = Body::arriving(answer.body);
            // A task of its own: a caller that stops reading polls nothing, yet its slot must come back.
            tokio::spawn(async move {
                if let Err(detail) = pump(download, &sender, &mut seat, answer.shape).await {
                    let (dependency, route) =
                        (&seat.dependency.config.name, &seat.dependency.routes()[seat.route].name);
                    seat.dependency.meters.cut();
                    tracing::warn!(dependency, route, trace = seat.trace.id(), detail, "answer cut short");
                }
            });
            body
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = answer.status;
    *response.headers_mut() = answer.headers;
    response
}

async fn pump(
    mut download: Download,
    sender: &mpsc::Sender<Option<Bytes>>,
    seat: &mut Seat,
    shape: Shape,
) -> Result<(), String> {
    let (idle, deadline) = (seat.policy().timeouts.idle, seat.call.deadline());
    let limit = || {
        let silence_ends = clock::now() + idle;
        clock::instant(if shape == Shape::Whole { silence_ends.min(deadline) } else { silence_ends })
    };
    loop {
        let chunk = tokio::select! {
            () = sender.closed() => return Ok(()),
            chunk = timeout_at(limit(), download.chunk()) => {
                chunk.map_err(|_| "the provider did not finish its answer in time")?.map_err(|failure| failure.detail)?
            }
        };
        // A timeout fires only on work that has to wait, which a fast, endless body never does.
        if shape == Shape::Whole && chunk.is_some() && clock::now() >= deadline {
            return Err("the answer did not end before the deadline".into());
        }
        let ended = chunk.is_none();
        if ended {
            seat.release_slot();
        }
        let caller_left = timeout_at(limit(), sender.send(chunk))
            .await
            .map_err(|_| "the caller did not read the answer in time")?
            .is_err();
        if ended || caller_left {
            return Ok(());
        }
    }
}
