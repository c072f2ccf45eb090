//! `/_amparo/` on a gateway listener: a caller's view of its job.

use amparo_client::{Body, Problem};
use amparo_store::Store;
use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, StatusCode};

pub const PREFIX: &str = "/_amparo/";

/// `path` is what follows [`PREFIX`].
pub async fn answer(store: &Store, method: &Method, path: &str) -> Response<Body> {
    let job = match (path.strip_prefix("jobs/"), method) {
        (Some(id), &Method::GET | &Method::HEAD) => store.job(id).await,
        (Some(id), &Method::DELETE) => store.cancel(id).await,
        (Some(_), _) => {
            let problem = Problem::new("bad-request", StatusCode::METHOD_NOT_ALLOWED, "A job takes GET and DELETE.");
            let mut response = problem.document();
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD, DELETE"));
            return response.map(Body::from);
        }
        (None, _) => Err(Problem::new("not-found", StatusCode::NOT_FOUND, "A job is at /_amparo/jobs/<id>.")),
    };
    let found = |job| {
        let mut response = Response::new(Bytes::from(format!("{job}\n")));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    };
    job.map_or_else(|problem| problem.document(), found).map(Body::from)
}
