//! A listener: what it is for, and how it answers a request.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use amparo_client::Problem;
use arc_swap::ArcSwap;
use http::{Request, Response};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Gateway, access, admin, connection, own};

/// Room for a burst of callers; the system may allow less.
const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq)]
pub enum Role {
    /// The first segment of a path names the dependency.
    Gateway,
    /// A dependency's own port.
    Dependency(String),
    Admin,
}

pub struct Door {
    pub gateway: Arc<Gateway>,
    /// The address in the configuration, whose port may be 0.
    pub wanted: SocketAddr,
    pub address: SocketAddr,
    /// A reload may give the same address another use.
    pub role: ArcSwap<Role>,
    /// Cancelled to stop accepting, and to close each connection once its calls have ended.
    pub closed: CancellationToken,
    admin: axum::Router,
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Door {
    /// Starts accepting. Connections are counted in `callers`, except those of the admin listener.
    pub fn open(
        gateway: &Arc<Gateway>,
        listener: TcpListener,
        wanted: SocketAddr,
        role: Role,
        callers: &TaskTracker,
    ) -> Arc<Door> {
        let door = Arc::new(Door {
            gateway: gateway.clone(),
            wanted,
            address: listener.local_addr().unwrap_or(wanted),
            role: ArcSwap::from_pointee(role),
            closed: CancellationToken::new(),
            admin: admin::router(gateway.clone()),
        });
        tokio::spawn(door.clone().accept(listener, callers.clone()));
        door
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, callers: TaskTracker) {
        while let Some(accepted) = self.closed.run_until_cancelled(listener.accept()).await {
            match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) if **self.role.load() == Role::Admin => {
                    drop(tokio::spawn(connection::serve(stream, self.clone())))
                }
                Ok(stream) => drop(callers.spawn(connection::serve(stream, self.clone()))),
                Err(error) => {
                    // Out of file descriptors, most likely; calls that end will free some.
                    tracing::error!(%error, address = %self.address, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    fn admit(&self, request: &Request<Incoming>, role: &Role) -> Result<(), Problem> {
        let settings = self.gateway.settings.load();
        let linked = *role == Role::Admin && access::opens_console(request);
        access::check_origin(request, self.address.ip().is_loopback().then_some(&settings.hosts), linked)?;
        settings
            .token
            .as_deref()
            .filter(|_| *role != Role::Admin)
            .map_or(Ok(()), |token| access::check_token(request, token))
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Either<amparo_client::Body, axum::body::Body>> {
        let role = self.role.load_full();
        if let Err(problem) = self.admit(&request, &role) {
            return problem.refuse().map(Either::Left);
        }
        let uri = request.uri().clone();
        if let Some(path) = uri.path().strip_prefix(own::PREFIX).filter(|_| *role != Role::Admin) {
            return Box::pin(own::answer(&self.gateway.store, &request.method().clone(), path)).await.map(Either::Left);
        }
        let target = uri.path_and_query().map_or("", |target| target.as_str());
        let (dependency, target) = match &*role {
            Role::Dependency(name) => (name.as_str(), target),
            Role::Gateway => {
                let target = target.strip_prefix('/').unwrap_or(target);
                target.split_at(target.bytes().position(|byte| byte == b'/' || byte == b'?').unwrap_or(target.len()))
            }
            Role::Admin => {
                let Ok(response) = Box::pin(TowerToHyperService::new(self.admin.clone()).call(request)).await;
                return response.map(Either::Right);
            }
        };
        self.gateway.client.call(dependency, target.to_owned(), request).await.map(Either::Left)
    }
}
