//! A Perfetto session in this process, which records the second of three batches into
//! `live.pftrace` and leaves out the category `io`.
//!
//! `cargo run -p rocinstr-examples --bin perfetto_live --features perfetto-live`

use std::error::Error;
use std::sync::mpsc;

use perfetto_sdk::heap_buffer::HeapBuffer;
use perfetto_sdk::pb_msg::{PbMsg, PbMsgWriter};
use perfetto_sdk::protos::config::trace_config::TraceConfig;
use perfetto_sdk::tracing_session::TracingSession;
use rocinstr::{counter, trace};

#[trace(category = "io")]
fn load(batch: u64) -> Vec<u64> {
    (0..1000).map(|row| row * batch).collect()
}

#[trace(category = "model", fields(rows = rows.len()))]
fn infer(rows: &[u64]) -> u64 {
    rows.iter().sum()
}

#[trace(fields(batch))]
fn serve(batch: u64) {
    counter!("sum", infer(&load(batch)));
}

fn configuration() -> Vec<u8> {
    let writer = PbMsgWriter::new();
    let buffer = HeapBuffer::new(writer.stream_writer());
    let mut message = PbMsg::new(&writer).expect("the writer is new");
    TraceConfig { msg: &mut message }
        .set_buffers(|buffer| _ = buffer.set_size_kb(1024))
        .set_data_sources(|source| {
            source.set_config(|config| {
                config.set_name("rocinstr");
                config.set_track_event_config(|events| _ = events.set_disabled_categories("io"));
            });
        });
    message.finalize();
    let mut bytes = vec![0; writer.stream_writer().get_written_size()];
    buffer.copy_into(&mut bytes);
    bytes
}

fn main() -> Result<(), Box<dyn Error>> {
    serve(1);
    let mut session = TracingSession::in_process()?;
    session.setup(&configuration());
    session.start_blocking();
    serve(2);
    session.stop_blocking();
    serve(3);

    let (send, pieces) = mpsc::channel();
    session.read_trace_blocking(move |piece, _| _ = send.send(piece.to_vec()));
    Ok(std::fs::write("live.pftrace", pieces.try_iter().flatten().collect::<Vec<_>>())?)
}
