//! OAuth 2 client credentials (RFC 6749 section 4.4).

use std::sync::Arc;
use std::time::Duration;

use amparo_core::policy::Policy;
use amparo_core::table::Transport;
use amparo_core::units::{parse_amount, seconds};
use amparo_core::{Fingerprint, Moment, Request, content};
use base64::Engine;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;

use crate::clock;
use crate::transport::{Endpoint, Failure, Outgoing, Pool, Span, exchange};

/// The shares of its life after which a token is renewed in the background, and no longer used.
const RENEW_AT: f64 = 0.75;
const USE_UNTIL: f64 = 0.95;
/// The gap between renewals that fail while the old token still works.
const RENEW_GAP: Duration = Duration::from_secs(1);

/// A token server and the request that it takes.
#[derive(Clone)]
pub(crate) struct Credentials {
    server: Endpoint,
    request: Request,
    /// Whom the tokens stand for.
    pub account: Fingerprint,
}

impl Credentials {
    pub fn new(
        server: Endpoint,
        account: Fingerprint,
        id: &str,
        secret: &str,
        scopes: &str,
        in_body: bool,
    ) -> Credentials {
        let target = server.url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let mut request = Request { method: Method::POST, target, ..Request::default() };
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        request.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials")
            .extend_pairs((!scopes.is_empty()).then_some(("scope", scopes)));
        if in_body {
            form.append_pair("client_id", id).append_pair("client_secret", secret);
        } else {
            // Section 2.3.1: each is form-encoded before the two are joined.
            let pair =
                [id, secret].map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()).join(":");
            let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair));
            request.headers.insert(AUTHORIZATION, basic.try_into().expect("base64 is a header value"));
        }
        request.set_body(form.finish());
        Credentials { server, request, account }
    }

    /// Equal for credentials that can keep each other's tokens.
    pub fn fingerprint(&self) -> Fingerprint {
        let basic = self.request.headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        self.server.fingerprint.and(basic).and(&self.request.body)
    }
}

/// Why there is no token. The table judges it like any other failure.
pub(crate) enum NoToken {
    Unanswered(Failure),
    /// An answer without a token, with its text if that could be read.
    Answered(StatusCode, HeaderMap, Option<String>),
}

impl NoToken {
    /// The `error` code of RFC 6749 section 5.2, if it has the shape of one and so quotes no secret.
    pub fn code(&self) -> Option<String> {
        let NoToken::Answered(_, _, Some(text)) = self else { return None };
        let code = serde_json::from_str::<Value>(text).ok()?["error"].as_str()?.to_owned();
        (code.len() <= 40 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_')).then_some(code)
    }
}

type Fetch = Shared<BoxFuture<'static, Result<HeaderValue, Arc<NoToken>>>>;

#[derive(Default)]
struct State {
    /// The Authorization value, and until when it is used.
    token: Option<(HeaderValue, Moment)>,
    /// The last one that the provider refused, which its refusal may quote.
    refused: Option<HeaderValue>,
    renew_at: Moment,
    fetch: Option<Fetch>,
}

pub(crate) struct Tokens {
    pub credentials: Credentials,
    pool: Arc<Pool>,
    state: Mutex<State>,
}

impl Tokens {
    pub fn new(credentials: Credentials) -> Arc<Tokens> {
        Arc::new(Tokens { pool: Pool::new(credentials.server.clone()), credentials, state: Mutex::default() })
    }

    /// The value of Authorization. All who need a new token wait for the same fetch.
    pub async fn get(self: &Arc<Self>, policy: &Policy, span: Span) -> Result<HeaderValue, Arc<NoToken>> {
        let fetch = {
            let mut state = self.state.lock();
            let valid = state.token.clone().filter(|(_, until)| span.now < *until);
            if state.fetch.is_none() && (valid.is_none() || span.now >= state.renew_at) {
                state.renew_at = span.now + RENEW_GAP;
                state.fetch = Some(self.start_fetch(policy));
            }
            match (valid, &state.fetch) {
                (Some((token, _)), _) => return Ok(token),
                (None, fetch) => fetch.clone().expect("just started"),
            }
        };
        let late =
            |_| Err(Arc::new(NoToken::Unanswered(Failure::new(Transport::ResponseTimeout, "no token came in time"))));
        tokio::time::timeout_at(clock::instant(span.deadline), fetch).await.unwrap_or_else(late)
    }

    pub fn current(&self) -> [Option<HeaderValue>; 2] {
        let state = self.state.lock();
        [state.token.as_ref().map(|(token, _)| token.clone()), state.refused.clone()]
    }

    /// Drops a token that the provider refused, unless another call has replaced it already.
    pub fn forget(&self, refused: &HeaderValue) {
        let mut state = self.state.lock();
        state.token.take_if(|(token, _)| token == refused);
        state.refused = Some(refused.clone());
    }

    fn start_fetch(self: &Arc<Self>, policy: &Policy) -> Fetch {
        let (tokens, policy) = (self.clone(), Policy { timeouts: policy.timeouts, ..Policy::default() });
        let fetch = async move {
            let asked = clock::now();
            let fetched = tokens.fetch(&policy, asked).await;
            let mut state = tokens.state.lock();
            state.fetch = None;
            let (token, life) = fetched?;
            let share = |share: f64| asked + seconds(life * share);
            (state.token, state.renew_at) = (Some((token.clone(), share(USE_UNTIL))), share(RENEW_AT));
            Ok(token)
        };
        let fetch = fetch.boxed().shared();
        // It goes on when the call that started it does not.
        tokio::spawn(fetch.clone());
        fetch
    }

    /// A token and its life in seconds. One that comes without a life is used until it is refused.
    async fn fetch(&self, policy: &Policy, now: Moment) -> Result<(HeaderValue, f64), NoToken> {
        let outgoing = Outgoing { request: &self.credentials.request, extra: [None, None], lease: None, carrier: None };
        let span = Span { now, deadline: now + policy.timeouts.response };
        let answer = exchange(&self.pool, &outgoing, policy, span, |_, _| false).await.map_err(NoToken::Unanswered)?;
        let text = answer.text(policy.limits.inspect).map(String::from);
        let granted = text.as_deref().filter(|_| answer.status.is_success()).and_then(|text| {
            let document = content::Document::new(text);
            let grant = document.json()?;
            let token = grant["access_token"].as_str().filter(|token| !token.is_empty())?;
            let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
            header.set_sensitive(true);
            let life = match &grant["expires_in"] {
                Value::String(text) => parse_amount(text),
                other => other.as_f64(),
            };
            Some((header, life.unwrap_or(f64::INFINITY)))
        });
        granted.ok_or(NoToken::Answered(answer.status, answer.headers, text))
    }
}
