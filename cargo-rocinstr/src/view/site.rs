//! Answering the browser: the page, the trace, and the UI's files if they are in a folder.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tiny_http::{Header, Method, Request, Response};

pub struct Site {
    pub page: String,
    /// Hard to guess, so that other users of this machine cannot fetch the trace beside it.
    pub page_path: String,
    pub trace: Mutex<File>,
    pub ui_folder: Option<PathBuf>,
}

impl Site {
    pub fn answer(&self, request: Request) -> io::Result<()> {
        if !is_from_our_page(&request) {
            return request.respond(Response::empty(403));
        }
        if !matches!(request.method(), Method::Get | Method::Head) {
            return request.respond(Response::empty(405));
        }
        let path = request.url().split('?').next().unwrap_or_default();
        match (path.strip_prefix(&self.page_path), self.ui_file(path)) {
            (Some(""), _) => {
                let length = self.page.len() as u64;
                respond(request, "text/html; charset=utf-8", self.page.as_bytes(), length)
            }
            (Some("trace.pftrace"), _) => {
                let file = self.trace.lock().unwrap_or_else(PoisonError::into_inner).metadata()?;
                let body = SharedReader { file: &self.trace, offset: 0 };
                respond(request, "application/octet-stream", body, file.len())
            }
            (_, Some((file, kind))) => respond(request, kind, &file, file.metadata()?.len()),
            _ => request.respond(Response::empty(404)),
        }
    }

    fn ui_file(&self, path: &str) -> Option<(File, &'static str)> {
        let path = Path::new(if path == "/" { "index.html" } else { path.strip_prefix('/')? });
        path.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
        let kind = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
        let path = Some(self.ui_folder.as_ref()?.join(path)).filter(|path| path.is_file())?;
        Some((File::open(path).ok()?, kind))
    }
}

/// A site whose own name resolves to loopback sends that name as `Host`. The port may be any,
/// since a tunnel can change it.
fn is_from_our_page(request: &Request) -> bool {
    let header = |name: &'static str| {
        let found = request.headers().iter().find(|header| header.field.equiv(name));
        found.map(|header| header.value.as_str())
    };
    let Some(Ok(host)) = header("Host").map(str::parse::<http::uri::Authority>) else {
        return false;
    };
    ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())
        && header("Origin").is_none_or(|origin| origin == format!("http://{host}"))
}

fn respond(request: Request, kind: &str, body: impl Read, length: u64) -> io::Result<()> {
    let headers = [("Content-Type", kind), ("Cache-Control", "no-store")].into_iter();
    let headers = headers.filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    let response = Response::new(200.into(), headers.collect(), body, Some(length as usize), None);
    request.respond(response.with_chunked_threshold(usize::MAX))
}

/// One request's place in a file that others read too. It has no name to open it again by.
struct SharedReader<'a> {
    file: &'a Mutex<File>,
    offset: u64,
}

impl Read for SharedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.offset))?;
        file.read(buffer).inspect(|&count| self.offset += count as u64)
    }
}
