//! Continues a prompt with GPT-2, and records where the time goes. `docs/tutorial.md` walks
//! through it.
//!
//! It takes the weights of any size of GPT-2, such as `distilbert/distilgpt2` on Hugging Face, and
//! runs on the CPU unless it has the feature `cuda`.
//!
//! ```sh
//! cargo rocinstr run --release --features cuda -- model.safetensors "The GPU is" 512
//! ```

mod model;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use model::Gpt2;
use rocinstr::{counter, mark, span, trace};
use std::num::NonZero;
use std::time::Instant;
use tiktoken_rs::CoreBPE;

const USAGE: &str = "usage: gpt2 MODEL.safetensors [PROMPT [BATCH]]";
const NEW_TOKENS: usize = if cfg!(feature = "cuda") { 128 } else { 32 };

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().context(USAGE)?;
    let prompt =
        arguments.next().unwrap_or_else(|| "The fastest way to find a bottleneck is".into());
    let batch = arguments.next().map_or(Ok(1), |text| text.parse().map(NonZero::get));
    let batch = batch.context(USAGE)?;

    let (tokenizer, mut model) = load(&path).with_context(|| format!("cannot load {path}"))?;
    let prompt = tokenizer.encode_ordinary(&prompt);
    ensure!(!prompt.is_empty(), "the prompt is empty");
    if cfg!(feature = "cuda") {
        // The driver compiles or loads each kernel at its first use.
        let _span = span!("warm up");
        generate(&mut model, &prompt, batch)?;
    }
    let start = Instant::now();
    let tokens = generate(&mut model, &prompt, batch)?;
    let rate = (batch * NEW_TOKENS) as f64 / start.elapsed().as_secs_f64();
    println!("{}", String::from_utf8_lossy(&tokenizer.decode_bytes(&tokens)?));
    println!("{rate:.0} tokens a second");
    Ok(())
}

#[trace(category = "io", fields(path))]
fn load(path: &str) -> Result<(CoreBPE, Gpt2)> {
    let device = Device::cuda_if_available(0)?;
    // SAFETY: nothing writes to the file while it is mapped.
    let weights = unsafe { VarBuilder::from_mmaped_safetensors(&[path], DType::F32, &device)? };
    let model = Gpt2::load(weights)?;
    let _span = span!("tokenizer");
    Ok((tiktoken_rs::r50k_base()?, model))
}

/// Continues `batch` copies of the prompt, as a server would that many requests, and returns the
/// first.
#[trace(fields(batch))]
fn generate(model: &mut Gpt2, prompt: &[u32], batch: usize) -> Result<Vec<u32>> {
    model.forget();
    let mut first = prompt.to_vec();
    let mut input = prompt.repeat(batch);
    for step in 0..NEW_TOKENS {
        let _span = span!(if step == 0 { "prefill" } else { "decode" });
        input = model.next_tokens(&input, batch)?;
        first.push(input[0]);
        counter!("context", first.len(), unit = "tokens");
        if step == 0 {
            mark!("first token");
        }
    }
    Ok(first)
}
