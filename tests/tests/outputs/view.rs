//! `view`: its server, and its page in headless Chromium.

use crate::html::chromium;
use crate::script::*;
use rocinstr_tests::Sandbox;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

/// Far longer than anything here takes.
const PATIENCE: Duration = Duration::from_secs(120);

struct Started(Child);

impl Drop for Started {
    fn drop(&mut self) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        _ = self.0.wait();
    }
}

struct Viewer {
    _server: Started,
    address: String,
    host: String,
    trace_path: String,
}

impl Viewer {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut view = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        view.args(["view", "--no-open", "--port", "0"]).args(arguments);
        let mut server =
            Started(view.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let address =
            BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (host, path) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
        let (host, trace_path) = (host.to_owned(), format!("/{path}trace.pftrace"));
        Self { _server: server, address, host, trace_path }
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, path: &str, host: &str, origin: &str) -> TcpStream {
        self.send(&format!("GET {path} HTTP/1.0\r\nHost: {host}\r\nOrigin: {origin}\r\n\r\n"))
    }

    fn ask_as_page(&self, path: &str) -> TcpStream {
        self.ask(path, &self.host, &format!("http://{}", self.host))
    }
}

/// An answer's head, and its body.
fn answer(mut stream: TcpStream) -> (String, Vec<u8>) {
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    let body = answer.split_off(answer.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(answer).unwrap(), body)
}

fn converted(sandbox: &Sandbox) -> Vec<u8> {
    sandbox.cli(&["convert", "-o", "-", "--format", "pftrace"]).stdout
}

#[test]
fn the_trace_goes_only_to_our_own_page_even_through_a_tunnel() {
    let sandbox = recorded(inference);
    let viewer = Viewer::start(&sandbox, &["--ui", "http://perfetto.test"]);
    let (host, path) = (&*viewer.host, &*viewer.trace_path);
    assert_eq!(answer(viewer.ask_as_page(path)).1, converted(&sandbox));
    let own = &*format!("http://{host}");
    for (path, host, origin, status) in [
        (path, "localhost:1234", "http://localhost:1234", "200"),
        (path, host, "http://perfetto.test", "403"),
        (path, host, "http://localhost:1234", "403"),
        (path, "other.test", "http://other.test", "403"),
        ("/trace.pftrace", host, own, "404"),
        ("/", host, own, "404"),
    ] {
        let (head, body) = answer(viewer.ask(path, host, origin));
        assert!(head.contains(&format!(" {status} ")), "{path} {host} {origin}: {head}");
        assert_eq!(body.is_empty(), status != "200");
    }
}

#[test]
fn a_folder_with_the_ui_is_served_and_nothing_outside_it() {
    let sandbox = recorded(inference);
    std::fs::create_dir(sandbox.path().join("ui")).unwrap();
    std::fs::write(sandbox.path().join("ui/index.html"), "page").unwrap();
    std::fs::write(sandbox.path().join("private"), "private").unwrap();
    let viewer = Viewer::start(&sandbox, &["--ui", "ui"]);
    let get = |path: &str| answer(viewer.ask_as_page(path));
    assert!(get("/").0.contains("text/html") && get("/").1 == b"page");
    for outside in ["/../private", &format!("/{}/private", sandbox.path().display())] {
        assert!(get(outside).0.contains("404"), "{outside}");
    }
}

#[test]
fn stalled_requests_hold_up_no_other() {
    // More than the sockets' buffers take.
    let trace = Vec::from_iter(0..=250).repeat(128 << 10);
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path().join("x.pftrace"), &trace).unwrap();
    let viewer = Viewer::start(&sandbox, &["x.pftrace", "--ui", "http://perfetto.test"]);
    let unread = viewer.ask_as_page(&viewer.trace_path);
    unread.peek(&mut [0]).unwrap();
    let _half_a_head = viewer.send("GET / HTTP/1.1\r\nHo");
    let _no_body =
        viewer.send("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n");
    assert!(answer(viewer.ask_as_page(&viewer.trace_path)).1 == trace);
    assert!(answer(unread).1 == trace);
}

/// Speaks the UI's protocol, may fetch nothing, and tells its server what it was handed.
const UI: &str = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Security-Policy: connect-src 'none'\r\n\r\n
<script>onmessage = ({ source, data }) => {
    if (data == 'PING') return source.postMessage('PONG', '*');
    const { buffer, title } = data.perfetto;
    new Image().src = `/handed/${buffer.byteLength}/${encodeURIComponent(title)}`;
}</script>";

#[test]
fn the_page_hands_the_trace_to_a_ui_that_may_fetch_nothing() {
    let sandbox = recorded(inference);
    let trace = converted(&sandbox);
    std::fs::write(sandbox.path().join("\"<{ui}.pftrace"), &trace).unwrap();
    let ui = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("HTTP://{}/ui/", ui.local_addr().unwrap());
    let (tell, told) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in ui.incoming().flatten() {
            let tell = tell.clone();
            std::thread::spawn(move || {
                let head = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = head.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                _ = stream.write_all(UI.as_bytes());
                _ = tell.send(head);
            });
        }
    });
    let viewer = Viewer::start(&sandbox, &["\"<{ui}.pftrace", "--ui", &address]);
    let mut browser = chromium(&sandbox);
    // With this, it stays open.
    browser.args(["--remote-debugging-port=0", &viewer.address]).stderr(Stdio::null());
    let _browser = Started(browser.spawn().unwrap());
    let requests = std::iter::repeat_with(|| told.recv_timeout(PATIENCE).unwrap());
    let handed = requests
        .inspect(|head| assert!(!head.contains(&viewer.address), "the address is secret: {head}"))
        .find(|head| head.starts_with("GET /handed/"));
    let expected = format!("GET /handed/{}/%22%3C%7Bui%7D.pftrace ", trace.len());
    assert!(handed.as_ref().unwrap().starts_with(&expected), "{handed:?}");
}
