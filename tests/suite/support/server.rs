//! A loopback HTTP server that can misbehave at the level of bytes, and remembers what it was asked.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    /// With its query.
    pub target: String,
    /// Names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn read(stream: impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines: Vec<_> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut start = lines.first()?.split(' ');
        let headers: HashMap<_, _> = lines
            .iter()
            .filter_map(|it| it.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = String::new();
        reader
            .take(headers.get("content-length").map_or(0, |it| it.parse().unwrap()))
            .read_to_string(&mut body)
            .ok()?;
        Some(Self {
            at: Instant::now(),
            method: start.next()?.to_owned(),
            target: start.next()?.to_owned(),
            headers,
            body,
        })
    }
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::status(200).body(body)
    }

    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: Vec::new() }
    }

    pub fn redirect(to: &str) -> Self {
        Self::status(302).header("Location", to)
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().to_vec(), ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let head = format!(
            "HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n",
            self.status,
            self.body.len(),
            self.headers
        );
        [head.as_bytes(), &self.body].concat()
    }
}

type Handler = Arc<dyn Fn(&Request, &mut TcpStream) + Send + Sync>;

#[derive(Clone)]
pub struct Server {
    pub port: u16,
    routes: Arc<Mutex<HashMap<String, Handler>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            routes: Arc::default(),
            requests: Arc::default(),
        };
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.answer(stream));
            }
        });
        server
    }

    fn answer(&self, mut stream: TcpStream) {
        let Some(request) = Request::read(&stream) else { return };
        self.requests.lock().unwrap().push(request.clone());
        let handler = self.routes.lock().unwrap().get(request.target.split('?').next().unwrap()).cloned();
        match handler {
            Some(handler) => handler(&request, &mut stream),
            None => drop(stream.write_all(&Reply::status(404).bytes())),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Each of these three returns the URL.
    pub fn raw(
        &self,
        path: &str,
        handler: impl Fn(&Request, &mut TcpStream) + Send + Sync + 'static,
    ) -> String {
        self.routes.lock().unwrap().insert(path.to_owned(), Arc::new(handler));
        self.url(path)
    }

    pub fn on(&self, path: &str, reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> String {
        self.raw(path, move |request, stream| drop(stream.write_all(&reply(request).bytes())))
    }

    pub fn serve(&self, path: &str, reply: Reply) -> String {
        self.on(path, move |_| reply.clone())
    }

    pub fn hang(&self, path: &str) -> String {
        // Until the client gives up.
        self.raw(path, |_, stream| drop(stream.read(&mut [0])))
    }

    /// Serves a city's live trip updates at /tu, with `prefix` before each trip id.
    pub fn live(&self, city: &super::City, prefix: &str) -> String {
        let (city, prefix) = (city.clone(), prefix.to_owned());
        self.on("/tu", move |_| {
            Reply::ok(city.snapshot(super::TripUpdates, super::Time::now()).renamed(&prefix, 1.0).bytes())
        })
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.target.starts_with(path))
            .cloned()
            .collect()
    }
}

/// A loopback port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
