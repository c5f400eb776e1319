//! `view`: opening one trace in Perfetto's UI.
//!
//! The UI does not fetch the trace: its own policy allows only one port, and browsers keep a public
//! site from reaching loopback. A page of ours on loopback fetches it and posts it to the UI.

mod site;

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use html_escape::encode_double_quoted_attribute as attribute;
use rocinstr_formats::perfetto;
use rocinstr_formats::timeline::Source;
use tiny_http::Server;

use crate::input::{self, CutArgs};
use crate::progress::Progress;
use site::Site;

/// Always the same if it is free, so that a tunnel can be made beforehand.
const USUAL_PORT: u16 = 9001;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), a rocpd database or a .pftrace
    path: Option<PathBuf>,
    /// Another copy of Perfetto's UI: its address, or a folder that holds it
    #[arg(long, default_value = "https://ui.perfetto.dev", value_name = "URL|FOLDER")]
    ui: String,
    /// The port on loopback [default: 9001, or any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Print the address without opening a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    cut: CutArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ui_folder =
        Some(PathBuf::from(&args.ui)).filter(|folder| folder.join("index.html").is_file());
    let ui = if ui_folder.is_some() { "/" } else { check_ui(&args.ui)? };
    let (trace, source) = trace(&args)?;
    let server = listen(args.port)?;
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no random numbers: {error}"))?;
    let page_path = format!("/{:032x}/", u128::from_le_bytes(secret));
    let host = server.server_addr().to_ip().context("the server has no port")?;
    let address = format!("http://{host}{page_path}");

    println!("{address}");
    eprintln!("Serving the trace at that address. Press Ctrl-C when it has loaded.");
    if !args.no_open && open::that_detached(&address).is_err() {
        let port = host.port();
        eprintln!("No browser started. From another machine: ssh -L {port}:{host} THIS_HOST");
    }
    let site = &Site { page: page(ui, &source), page_path, trace: trace.into(), ui_folder };
    std::thread::scope(|scope| {
        for request in server.incoming_requests() {
            // A thread each, so that a browser that stalls or hangs up holds up no other.
            _ = std::thread::Builder::new().spawn_scoped(scope, || site.answer(request));
        }
    });
    Ok(ExitCode::SUCCESS)
}

fn listen(port: Option<u16>) -> Result<Server> {
    let on = |port| Server::http((Ipv4Addr::LOCALHOST, port));
    let server = port.map_or_else(|| on(USUAL_PORT).or_else(|_| on(0)), on);
    server.map_err(|error| anyhow!("cannot listen on port {}: {error}", port.unwrap_or(USUAL_PORT)))
}

fn check_ui(address: &str) -> Result<&str> {
    let uri = address.trim().parse::<http::Uri>().ok().filter(|uri| uri.host().is_some());
    let scheme = uri.and_then(|uri| Some(uri.scheme_str()?.to_lowercase()));
    ensure!(
        matches!(scheme.as_deref(), Some("http" | "https")),
        "--ui {address:?} is neither an http(s) address nor a folder with an index.html"
    );
    Ok(address.trim())
}

fn page(ui: &str, source: &Path) -> String {
    let name = source.file_name().unwrap_or(source.as_os_str()).to_string_lossy();
    // The name goes in last, so nothing in it is taken for a placeholder.
    include_str!("page.html").replacen("{ui}", &attribute(ui), 1).replacen(
        "{name}",
        &attribute(&name),
        1,
    )
}

/// The trace, and the path of what it was made from.
fn trace(args: &Args) -> Result<(File, PathBuf)> {
    let cut = args.cut.cut()?;
    if let Some(path) = args.path.as_deref().filter(|path| input::is_trace(path)) {
        ensure!(cut.is_whole(), "a .pftrace cannot be cut; give the run it came from");
        let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
        return Ok((file, path.to_owned()));
    }
    let run = input::open_to_cut(args.path.as_deref(), &cut)?;
    let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
    let progress = Progress::of_reading(&run);
    let advance = &mut |bytes| _ = progress.advance(bytes);
    (perfetto::FORMAT.write)(Source { run: &run, cut: &cut, progress: advance }, &mut file)?;
    drop(progress);
    if file.metadata()?.len() > 1 << 30 {
        eprintln!("warning: the UI may not open a trace this large; cut it with --from and --to");
    }
    Ok((file, run.path.clone()))
}
