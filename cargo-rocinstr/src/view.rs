//! `view`: serving one trace to Perfetto's UI.

use std::fs::File;
use std::io::Seek;
use std::net::Ipv4Addr;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use rocinstr_backends::perfetto;
use tiny_http::{Header, Method, Request, Response, Server};

use crate::input::{self, CutArgs};
use crate::progress::Progress;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), a rocpd database or a .pftrace
    path: Option<PathBuf>,
    /// Another copy of Perfetto's UI: its address, or a folder that holds it
    #[arg(long, default_value = "https://ui.perfetto.dev", value_name = "URL|FOLDER")]
    ui: String,
    /// The port on loopback; a UI at another address can fetch only from 9001
    #[arg(long, default_value_t = 9001)]
    port: u16,
    /// Print the address without opening a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    cut: CutArgs,
}

struct Site {
    trace: File,
    /// Hard to guess, so that other users of this machine cannot fetch it.
    trace_path: String,
    host: String,
    ui_origin: String,
    ui_folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ui_folder =
        Some(PathBuf::from(&args.ui)).filter(|folder| folder.join("index.html").is_file());
    let remote_ui = ui_folder.is_none().then(|| parse_ui(&args.ui)).transpose()?;
    let trace = trace(&args)?;
    let server = Server::http((Ipv4Addr::LOCALHOST, args.port)).map_err(|error| {
        anyhow!(
            "cannot listen on port {}: {error}; end the other `view`, or give --port",
            args.port
        )
    })?;
    let host = server.server_addr().to_string();
    let (ui_origin, ui_path) = remote_ui.unwrap_or_else(|| (format!("http://{host}"), "/".into()));
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no random numbers: {error}"))?;
    let trace_path = format!("/{:032x}/trace.pftrace", u128::from_le_bytes(secret));
    let ui = format!("{ui_origin}{ui_path}#!/?url=http://{host}{trace_path}");

    println!("{ui}");
    eprintln!("Serving the trace for that address. Press Ctrl-C when it has loaded.");
    if !args.no_open && open::that_detached(&ui).is_err() {
        eprintln!(
            "No browser started. From another machine: ssh -L {0}:{host} THIS_HOST",
            args.port
        );
    }
    let site = Site { trace, trace_path, host, ui_origin, ui_folder };
    for request in server.incoming_requests() {
        // A browser that hangs up is no reason to stop.
        let _ = site.answer(request);
    }
    Ok(ExitCode::SUCCESS)
}

/// An address's origin, as a browser spells it, and its path.
fn parse_ui(address: &str) -> Result<(String, String)> {
    let parts = address.trim().parse::<http::Uri>().ok().and_then(|uri| {
        let (scheme, host) = (uri.scheme_str()?.to_lowercase(), uri.host()?.to_lowercase());
        let usual = [("http", 80), ("https", 443)].into_iter().find(|(name, _)| *name == scheme)?.1;
        let port = uri.port_u16().filter(|port| *port != usual).map(|port| format!(":{port}"));
        Some((format!("{scheme}://{host}{}", port.unwrap_or_default()), uri.path().to_owned()))
    });
    parts.with_context(|| {
        format!("--ui {address:?} is neither an http(s) address nor a folder with an index.html")
    })
}

fn trace(args: &Args) -> Result<File> {
    let cut = args.cut.cut()?;
    if let Some(path) = args.path.as_deref().filter(|path| input::is_trace(path)) {
        ensure!(cut.is_whole(), "a .pftrace cannot be cut; give the run it came from");
        return File::open(path).with_context(|| format!("cannot read {path:?}"));
    }
    let run = input::open_to_cut(args.path.as_deref(), &cut)?;
    let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
    let progress = Progress::of_reading(&run);
    perfetto::write(&run, &cut, &mut file, &mut |bytes| _ = progress.advance(bytes))?;
    drop(progress);
    if file.metadata()?.len() > 1 << 30 {
        eprintln!("warning: the UI may not open a trace this large; cut it with --from and --to");
    }
    Ok(file)
}

impl Site {
    fn answer(&self, request: Request) -> std::io::Result<()> {
        let header = |name: &'static str| {
            let found = request.headers().iter().find(|header| header.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        // A page whose own name resolves to loopback sends its own `Host`.
        let is_ui = header("Host") == Some(&self.host)
            && header("Origin").is_none_or(|origin| origin == self.ui_origin);
        let path = request.url().split('?').next().unwrap_or_default();
        let file = match request.method() {
            _ if !is_ui => return request.respond(Response::empty(403)),
            Method::Options => {
                return request.respond(self.for_ui(Response::empty(204), "text/plain"));
            }
            Method::Get | Method::Head if path == self.trace_path => {
                (&self.trace).rewind()?;
                Some((self.trace.try_clone()?, "application/octet-stream"))
            }
            Method::Get | Method::Head => self.ui_file(path),
            _ => None,
        };
        match file {
            Some((file, kind)) => request.respond(self.for_ui(Response::from_file(file), kind)),
            None => request.respond(Response::empty(404)),
        }
    }

    fn ui_file(&self, path: &str) -> Option<(File, &'static str)> {
        let path = Path::new(if path == "/" { "index.html" } else { path.strip_prefix('/')? });
        path.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
        let kind = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
        let path = Some(self.ui_folder.as_ref()?.join(path)).filter(|path| path.is_file())?;
        Some((File::open(path).ok()?, kind))
    }

    fn for_ui<Body: std::io::Read>(&self, response: Response<Body>, kind: &str) -> Response<Body> {
        let headers = [
            ("Content-Type", kind),
            ("Access-Control-Allow-Origin", &self.ui_origin),
            ("Access-Control-Allow-Private-Network", "true"),
            ("Cache-Control", "no-store"),
        ];
        let headers =
            headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        // With a length, the UI can show its progress.
        headers.fold(response.with_chunked_threshold(usize::MAX), Response::with_header)
    }
}
