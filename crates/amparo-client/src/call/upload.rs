//! Reading a request's body.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use amparo_core::Moment;
use amparo_core::policy::Limits;
use amparo_core::units::show_size;
use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;

use crate::{Problem, clock};

/// A body this small costs no more than its connection does, and is always taken.
const UNCOUNTED: usize = 64 << 10;

/// One body's part in the bytes that its dependency's calls hold. Dropping it gives them back.
pub(super) struct Room {
    held: Arc<AtomicUsize>,
    own: usize,
}

impl Room {
    /// A body that is alone always fits, so `uploads` never undercuts `request_body`.
    fn grow_to(&mut self, size: usize, limit: usize) -> bool {
        let more = size - std::mem::replace(&mut self.own, size);
        self.held.fetch_add(more, Relaxed) + more <= limit.max(size)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.held.fetch_sub(self.own, Relaxed);
    }
}

pub(super) fn too_large(limit: usize) -> Problem {
    let detail = format!("The body is larger than {} (limits.request_body).", show_size(limit));
    Problem::new("request-too-large", StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// Nothing is sent until the whole body is here: every attempt then carries the same bytes, and an
/// upload that breaks off never reaches the provider.
pub(super) async fn read<B>(
    mut body: B,
    limits: Limits,
    held: &Arc<AtomicUsize>,
    deadline: Moment,
) -> Result<(Bytes, Option<Room>), Problem>
where
    B: http_body::Body<Data = Bytes> + Unpin,
{
    if body.size_hint().lower() > limits.request_body as u64 {
        return Err(too_large(limits.request_body));
    }
    let read = async {
        let (mut whole, mut room) = (BytesMut::new(), None);
        loop {
            let Some(frame) = body.frame().await else { return Ok((whole.freeze(), room)) };
            let frame = frame.map_err(|_| Problem::bad_request("The request's body broke off or is malformed."))?;
            let data = frame.into_data().unwrap_or_default();
            let size = whole.len() + data.len();
            if size > limits.request_body {
                return Err(too_large(limits.request_body));
            }
            if size > UNCOUNTED
                && !room.get_or_insert_with(|| Room { held: held.clone(), own: 0 }).grow_to(size, limits.uploads)
            {
                let detail =
                    "Calls to this provider hold too many large bodies (limits.uploads), so the request was not sent.";
                return Err(Problem::new("bulkhead-full", StatusCode::SERVICE_UNAVAILABLE, detail));
            }
            if whole.is_empty() && body.is_end_stream() {
                return Ok((data, room));
            }
            whole.extend_from_slice(&data);
        }
    };
    let late = |_| {
        Err(Problem::new(
            "request-timeout",
            StatusCode::REQUEST_TIMEOUT,
            "The request's body did not arrive before the call's deadline.",
        ))
    };
    tokio::time::timeout_at(clock::instant(deadline), read).await.unwrap_or_else(late)
}
