//! `metrics`: Prometheus's text for the processes that are running, printed once or served.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use rocinstr_analysis::live::{Limits, Metrics};
use rocinstr_core::reader::Run;
use rocinstr_core::sync::lock;
use tiny_http::{Header, Method, Request, Response, Server};

use crate::input;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, or a folder of runs (all of them)
    path: Option<PathBuf>,
    /// Serve them at /metrics. A port alone is on loopback; 0.0.0.0:PORT is on every interface
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The most functions of a process with series of their own, and the most kernels
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().names)]
    max_names: usize,
    /// The most processes with series
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().processes)]
    max_processes: usize,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.path.unwrap_or_else(input::default_folder);
    let mut limits = Limits::default();
    (limits.names, limits.processes) = (args.max_names, args.max_processes);
    let metrics = Metrics::new(&path, limits);
    match args.listen {
        Some(address) => serve(metrics, &path, address)?,
        None => print(metrics, &path)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(mut metrics: Metrics, path: &Path) -> Result<()> {
    let mut journals = metrics.running();
    if journals.iter().all(Result::is_err) {
        let run = Run::open(path)?;
        eprintln!("No process is running, so these are the last figures of {:?}.", run.path);
        journals.extend(run.journals.into_iter().map(|journal| Ok(journal.path)));
    }
    for error in journals.iter().filter_map(|it| it.as_ref().err()) {
        eprintln!("warning: left out: {error}");
    }
    Ok(io::stdout().write_all(metrics.text(&journals).as_bytes())?)
}

fn serve(mut metrics: Metrics, path: &Path, address: SocketAddr) -> Result<()> {
    let server = Server::http(address).map_err(|it| anyhow!("cannot listen on {address}: {it}"))?;
    println!("http://{}/metrics", server.server_addr());
    for error in metrics.running().iter().filter_map(|it| it.as_ref().err()) {
        eprintln!("warning: {error}");
    }
    eprintln!("Serving the processes that run in {path:?}. Press Ctrl-C to stop.");
    let metrics = &Mutex::new(metrics);
    std::thread::scope(|scope| {
        loop {
            // The server takes no connection after an error, so a supervisor should restart it.
            let request = server.recv().context("cannot accept connections")?;
            // A thread each, so that a client that stalls holds up no other.
            _ = std::thread::Builder::new().spawn_scoped(scope, || answer(request, metrics));
        }
    })
}

fn answer(request: Request, metrics: &Mutex<Metrics>) -> io::Result<()> {
    if !matches!(request.method(), Method::Get | Method::Head) {
        return request.respond(Response::empty(405));
    }
    if !matches!(request.url().split('?').next(), Some("/" | "/metrics")) {
        return request.respond(Response::empty(404));
    }
    let text = {
        let mut metrics = lock(metrics);
        let journals = metrics.running();
        metrics.text(&journals)
    };
    let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    let mut response = Response::from_data(text).with_chunked_threshold(usize::MAX);
    kind.into_iter().for_each(|kind| response.add_header(kind));
    request.respond(response)
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    let text = text.trim();
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((IpAddr::from(Ipv4Addr::LOCALHOST), port).into());
    }
    let addresses = text.to_socket_addrs().into_iter().flatten();
    let first = addresses.min_by_key(SocketAddr::is_ipv6);
    first.context("give a port, as 9464, or a host and a port, as 0.0.0.0:9464")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_on_loopback_unless_it_says_otherwise() {
        for text in ["9464", " :9464", "127.0.0.1:9464", "localhost:9464"] {
            assert_eq!(parse_address(text).unwrap().to_string(), "127.0.0.1:9464");
        }
        assert!(parse_address("[::]:1").unwrap().ip().is_unspecified());
        assert!(["", "70000", "127.0.0.1"].iter().all(|text| parse_address(text).is_err()));
    }
}
