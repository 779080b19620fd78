//! A gRPC client that can also send what no ordinary one would.

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

/// The path of Envoy's call.
pub const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

/// One HTTP/2 connection to a loopback port. Only the `try_` methods survive its loss.
#[derive(Debug)]
pub struct Client {
    sender: SendRequest<Bytes>,
    /// Ends when the connection does.
    pub connection: JoinHandle<Result<(), h2::Error>>,
}

/// A whole reply.
#[derive(Debug)]
pub struct Reply {
    /// The gRPC status code.
    pub status: u8,
    /// The message that came with the status.
    pub detail: String,
    /// The messages, each after its prefix.
    pub body: Vec<u8>,
}

/// A protobuf field that has a length.
pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encode_length_delimiter(bytes.len(), &mut field).unwrap();
    [&field, bytes].concat()
}

/// A message after its gRPC prefix.
pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

/// A framed request to the domain `shop`, with the one entry `user`.
pub fn request(user: &[u8]) -> Vec<u8> {
    let entry = [field(1, b"user"), field(2, user)].concat();
    framed(&[field(1, b"shop"), field(2, &field(1, &entry))].concat())
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

impl Client {
    /// Connects to `port`.
    pub async fn connect(port: u16) -> Self {
        Self::try_connect(port).await.unwrap()
    }

    /// Connects to `port`, where nothing may be listening.
    pub async fn try_connect(port: u16) -> Fallible<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port)).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) =
            h2::client::Builder::new().initial_connection_window_size(1 << 24).handshake(socket).await?;
        Ok(Self { sender, connection: tokio::spawn(connection) })
    }

    /// Starts a call, and leaves its body to the caller.
    pub async fn open(&self, path: &str, authorization: Option<&str>) -> (ResponseFuture, SendStream<Bytes>) {
        self.try_open(path, authorization).await.unwrap()
    }

    async fn try_open(
        &self,
        path: &str,
        authorization: Option<&str>,
    ) -> Result<(ResponseFuture, SendStream<Bytes>), h2::Error> {
        let head =
            http::Request::post(format!("http://ratewall{path}")).header("content-type", "application/grpc");
        let head = authorization.into_iter().fold(head, |head, value| head.header("authorization", value));
        self.sender.clone().ready().await?.send_request(head.body(()).unwrap(), false)
    }

    /// Sends a whole body, and reads the reply.
    pub async fn call(&self, path: &str, authorization: Option<&str>, body: Vec<u8>) -> Reply {
        self.try_call(path, authorization, body).await.unwrap()
    }

    async fn try_call(&self, path: &str, authorization: Option<&str>, body: Vec<u8>) -> Fallible<Reply> {
        let (response, mut stream) = self.try_open(path, authorization).await?;
        stream.send_data(body.into(), true)?;
        Reply::try_of(response).await
    }

    /// Sends the [`request`] for `user`.
    pub async fn ask(&self, user: &[u8]) -> Reply {
        self.try_ask(user).await.unwrap()
    }

    /// The same, to a server that may be killed meanwhile.
    pub async fn try_ask(&self, user: &[u8]) -> Fallible<Reply> {
        self.try_call(SHOULD_RATE_LIMIT, None, request(user)).await
    }
}

impl Reply {
    /// Reads the reply to a call that was opened.
    pub async fn of(response: ResponseFuture) -> Self {
        Self::try_of(response).await.unwrap()
    }

    async fn try_of(response: ResponseFuture) -> Fallible<Self> {
        let (head, mut stream) = response.await?.into_parts();
        assert_eq!(
            (head.status.as_u16(), &head.headers["content-type"]),
            (200, &"application/grpc".parse().unwrap())
        );
        let (mut body, mut fields) = (Vec::new(), head.headers);
        if !fields.contains_key("grpc-status") {
            while let Some(piece) = stream.data().await {
                body.extend(piece?);
            }
            fields = stream.trailers().await?.ok_or("no trailers")?;
        }
        let text = |name| fields.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
        Ok(Self { status: text("grpc-status").parse().unwrap(), detail: text("grpc-message"), body })
    }

    /// The number in the first field: an overall code, or a health status.
    #[track_caller]
    pub fn code(&self) -> u8 {
        assert_eq!((self.status, self.body.get(5)), (0, Some(&8)), "{self:?}");
        self.body[6]
    }
}
