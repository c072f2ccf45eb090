//! A dependency at run time: its configuration, connections and guards.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use amparo_core::Fingerprint;
use amparo_core::guards::{Guards, LaneId, Lanes};
use amparo_core::redact::Redactor;
use amparo_core::route::Route;
use parking_lot::Mutex;

use crate::client::Shared;
use crate::config::DependencyConfig;
use crate::metrics::Meters;
use crate::oauth2::Tokens;
use crate::queue::Keeper;
use crate::transport::Pool;

/// A reload makes a new one; a call keeps the one that it began with.
pub(crate) struct Dependency {
    pub config: DependencyConfig,
    pub pool: Arc<Pool>,
    pub guards: Arc<Mutex<Guards>>,
    pub tokens: Option<Arc<Tokens>>,
    /// Bytes of large request bodies that its calls hold.
    pub uploads: Arc<AtomicUsize>,
    pub meters: Meters,
    pub shared: Arc<Shared>,
    /// Who is called and as whom, apart from what a request's own headers say.
    pub account: Fingerprint,
}

impl Dependency {
    /// Takes over the guards of `old`, and its connections and token if their settings are the same.
    pub fn new(mut config: DependencyConfig, old: Option<&Dependency>, shared: &Arc<Shared>) -> Dependency {
        let guards = old.map_or_else(Arc::default, |old| old.guards.clone());
        for (route, own) in config.rules.routes.iter_mut().zip(&config.own_guards) {
            let lane = |own: bool| if own { guards.lock().lane_of(&route.name) } else { LaneId::default() };
            route.policy.lanes =
                Lanes { breaker: lane(own.breaker), bulkhead: lane(own.bulkhead), rate: lane(own.rate_limit) };
        }
        let same_pool =
            old.map(|old| &old.pool).filter(|pool| pool.endpoint.fingerprint == config.endpoint.fingerprint);
        let tokens = config.oauth2.as_ref().map(|credentials| {
            let old = old.and_then(|old| old.tokens.as_ref());
            let same = old.filter(|tokens| tokens.credentials.fingerprint() == credentials.fingerprint());
            same.cloned().unwrap_or_else(|| Tokens::new(credentials.clone()))
        });
        let client = config.oauth2.as_ref().map_or(&[][..], |credentials| credentials.account.bytes());
        Dependency {
            pool: same_pool.cloned().unwrap_or_else(|| Pool::new(config.endpoint.clone())),
            guards,
            tokens,
            uploads: old.map_or_else(Arc::default, |old| old.uploads.clone()),
            meters: Meters::new(&shared.metrics, &config.name, config.rules.routes.len()),
            shared: shared.clone(),
            account: config.endpoint.account.and(config.name.as_bytes()).and(client),
            config,
        }
    }

    pub fn routes(&self) -> &[Route] {
        &self.config.rules.routes
    }

    pub fn keeper(&self) -> Option<Arc<Box<dyn Keeper>>> {
        self.shared.keeper.load_full()
    }

    /// Teaches `redactor` the secrets that are the dependency's and no route's.
    pub fn wary<'p>(&self, mut redactor: Redactor<'p>) -> Redactor<'p> {
        self.tokens
            .iter()
            .flat_map(|tokens| tokens.current())
            .flatten()
            .for_each(|token| redactor.learn_header(&token));
        self.config.hidden.iter().for_each(|value| redactor.learn(value));
        redactor
    }
}
