//! Accepts connections, up to a cap, and deals them out to the threads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tracing::{info, warn};

use super::ServeArgs;
use super::core::Server;
use crate::failure::Failure;
use crate::net::connection::{Connection, Pool};
use crate::net::overflow::{MAX_OVERFLOW, Overflow};
use crate::net::threads;

/// Files that are not seated connections: listeners, each thread's runtime, the store, and those over the cap.
const SPARE_FILES: u64 = 64 + 3 * MAX_OVERFLOW as u64;
const FILES_PER_THREAD: u64 = 4;
/// Frees the seat of a client that may idle and has vanished.
const KEEPALIVE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Listeners {
    server: Arc<Server>,
    pub pool: Arc<Pool>,
    threads: Arc<[Handle]>,
}

impl Listeners {
    pub fn start(server: Arc<Server>, args: &ServeArgs) -> anyhow::Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        // This thread serves too: a process that has only one makes cheaper system calls.
        let others = (1..args.threads.map_or_else(cores, usize::from)).map(|_| threads::start("serve"));
        let threads: Arc<[_]> = others.chain([Ok(Handle::current())]).collect::<Result<_, _>>()?;

        let (wanted, spare) =
            (u64::from(args.max_connections), SPARE_FILES + FILES_PER_THREAD * threads.len() as u64);
        let files =
            rlimit::increase_nofile_limit(wanted + spare).context("cannot read the limit on open files")?;
        let max_connections = files.saturating_sub(spare).clamp(1, wanted);
        if max_connections < wanted {
            warn!(max_connections, "the limit on open files is too low for --max-connections");
        }
        let pool = Pool::new(max_connections as u32, args.idle_timeout, args.request_timeout);
        Ok(Self { server, pool: Arc::new(pool), threads })
    }

    /// Listens at once, and returns the task that accepts.
    /// A client over the cap is sent `too_busy`, unless it is a health probe.
    pub fn bind<S, F>(
        &self,
        protocol: &'static str,
        address: SocketAddr,
        too_busy: &'static [u8],
        serve: S,
    ) -> Result<impl Future<Output = ()> + use<S, F>, Failure>
    where
        S: Fn(Arc<Server>, Connection) -> F + Clone + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let failed = || format!("cannot listen on {address}; choose another with --{protocol}");
        let listener = listen(address).with_context(failed).map_err(Failure::System)?;
        info!(protocol, address = %listener.local_addr().unwrap_or(address), "listening");
        let Self { server, pool, threads } = self.clone();
        Ok(async move {
            let mut overflow = Overflow::default();
            for thread in threads.iter().cycle() {
                let (stream, peer) = accept(&listener, &server).await;
                let (server, serve) = (server.clone(), serve.clone());
                let Some(seat) = pool.seat() else {
                    let (mut stay, seat) = (overflow.admit(), pool.spare_seat());
                    tokio::spawn(async move {
                        let Ok(stream) = adopt(stream) else { return };
                        if stay.is_probe(&stream).await {
                            stay.during(serve(server, Connection::new(stream, peer.ip(), seat))).await;
                        } else {
                            server.metrics.connections_refused.inc();
                            server.warn("refusing connections", "--max-connections are open");
                            stay.turn_away(stream, too_busy).await;
                        }
                    });
                    // Lets that task run before later arrivals dismiss it.
                    tokio::task::yield_now().await;
                    continue;
                };
                thread.spawn(async move {
                    if let Ok(stream) = adopt(stream) {
                        server.metrics.connections.inc();
                        serve(server.clone(), Connection::new(stream, peer.ip(), seat)).await;
                        server.metrics.connections.dec();
                    }
                });
            }
        })
    }
}

/// Moves a stream to the present thread's runtime.
fn adopt(stream: std::net::TcpStream) -> std::io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    TcpStream::from_std(stream)
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    // A proxy that restarts opens its whole pool at once.
    socket.listen(4096)
}

async fn accept(listener: &TcpListener, server: &Server) -> (std::net::TcpStream, SocketAddr) {
    loop {
        match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok(accepted) => return accepted,
            Err(error) => {
                server.warn("cannot accept a connection", error);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }
}
