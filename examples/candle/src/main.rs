//! Continues a prompt with GPT-2 on the CPU, and records where the time goes.
//!
//! It takes the weights of any size of GPT-2, such as `distilbert/distilgpt2` on Hugging Face.
//!
//! ```sh
//! cargo run --release --features rocinstr/perfetto -- model.safetensors "The GPU is"
//! ```

mod model;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use model::Gpt2;
use rocinstr::{counter, mark, span, trace};
use tiktoken_rs::CoreBPE;

const NEW_TOKENS: usize = 32;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().context("usage: gpt2 MODEL.safetensors [PROMPT]")?;
    let prompt =
        arguments.next().unwrap_or_else(|| "The fastest way to find a bottleneck is".into());

    let (tokenizer, mut model) = load(&path).with_context(|| format!("cannot load {path}"))?;
    let mut tokens = tokenizer.encode_ordinary(&prompt);
    ensure!(!tokens.is_empty(), "the prompt is empty");
    generate(&mut model, &mut tokens)?;
    println!("{}", String::from_utf8_lossy(&tokenizer.decode_bytes(&tokens)?));
    Ok(())
}

#[trace(category = "io", fields(path))]
fn load(path: &str) -> Result<(CoreBPE, Gpt2)> {
    // SAFETY: nothing writes to the file while it is mapped.
    let weights =
        unsafe { VarBuilder::from_mmaped_safetensors(&[path], DType::F32, &Device::Cpu)? };
    let model = Gpt2::load(weights)?;
    let _span = span!("tokenizer");
    Ok((tiktoken_rs::r50k_base()?, model))
}

#[trace]
fn generate(model: &mut Gpt2, tokens: &mut Vec<u32>) -> Result<()> {
    let mut seen = 0;
    for step in 0..NEW_TOKENS {
        let _span = span!(if step == 0 { "prefill" } else { "decode" });
        let next = model.next_token(&tokens[seen..])?;
        seen = tokens.len();
        tokens.push(next);
        counter!("context", tokens.len(), unit = "tokens");
        if step == 0 {
            mark!("first token");
        }
    }
    Ok(())
}
