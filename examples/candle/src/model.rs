//! GPT-2, with a cache of keys and values.

use candle_core::{IndexOp, Module, Result, Tensor};
#[cfg(feature = "slow-cache")]
use candle_nn::kv_cache::ConcatKvCache as Cache;
#[cfg(not(feature = "slow-cache"))]
use candle_nn::kv_cache::KvCache as Cache;
use candle_nn::{LayerNorm, VarBuilder, layer_norm, ops::softmax_last_dim};
use rocinstr::{kernel, profile_kernel, trace};

/// The same in every size of GPT-2.
const HEAD_SIZE: usize = 64;
/// Keys and values are laid out by sequence, head, token and feature.
const TOKEN_AXIS: usize = 2;

pub struct Gpt2 {
    tokens: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: LayerNorm,
    seen: usize,
}

#[trace(category = "model")]
impl Gpt2 {
    pub fn load(weights: VarBuilder) -> Result<Self> {
        let prefixed = weights.contains_tensor("transformer.wte.weight");
        let weights = if prefixed { weights.pp("transformer") } else { weights };
        let tokens = weights.get_unchecked("wte.weight")?;
        let width = tokens.dim(1)?;
        let blocks = (0..)
            .map(|layer| weights.pp("h").pp(layer))
            .take_while(|weights| weights.contains_tensor("ln_1.weight"))
            .map(|weights| Block::load(width, weights));
        Ok(Self {
            tokens,
            positions: weights.get_unchecked("wpe.weight")?,
            blocks: blocks.collect::<Result<_>>()?,
            norm: layer_norm(width, 1e-5, weights.pp("ln_f"))?,
            seen: 0,
        })
    }

    /// Starts new sequences.
    pub fn forget(&mut self) {
        self.seen = 0;
        self.blocks.iter_mut().for_each(|block| block.cache.reset());
    }

    /// The likeliest next token of each of `batch` sequences. `input` has their tokens that are
    /// not yet seen, one sequence after another.
    #[trace(fields(tokens = input.len()))]
    pub fn next_tokens(&mut self, input: &[u32], batch: usize) -> Result<Vec<u32>> {
        let new = input.len() / batch;
        let ids = Tensor::new(input, self.tokens.device())?;
        let tokens = self.tokens.index_select(&ids, 0)?.reshape((batch, new, ()))?;
        let mut state = tokens.broadcast_add(&self.positions.narrow(0, self.seen, new)?)?;
        for block in &mut self.blocks {
            state = block.forward(&state)?;
        }
        self.seen += new;
        let last = self.norm.forward(&state.i((.., new - 1))?.contiguous()?)?;
        let size = self.tokens.elem_count();
        let table = self.tokens.t()?;
        kernel!("logits", bytes = 4 * size, flops = 2 * batch * size, last.matmul(&table))?
            .argmax(1)?
            .to_vec1()
    }
}

struct Block {
    norms: [LayerNorm; 2],
    query_key_value: Linear,
    attention_out: Linear,
    widen: Linear,
    narrow: Linear,
    cache: Cache,
}

#[trace(category = "model")]
impl Block {
    #[trace(skip)]
    fn load(width: usize, weights: VarBuilder) -> Result<Self> {
        let norm = |name| layer_norm(width, 1e-5, weights.pp(name));
        Ok(Self {
            norms: [norm("ln_1")?, norm("ln_2")?],
            query_key_value: Linear::load(weights.pp("attn.c_attn"))?,
            attention_out: Linear::load(weights.pp("attn.c_proj"))?,
            widen: Linear::load(weights.pp("mlp.c_fc"))?,
            narrow: Linear::load(weights.pp("mlp.c_proj"))?,
            #[cfg(feature = "slow-cache")]
            cache: Cache::new(TOKEN_AXIS),
            #[cfg(not(feature = "slow-cache"))]
            cache: Cache::new(TOKEN_AXIS, 256),
        })
    }

    fn forward(&mut self, input: &Tensor) -> Result<Tensor> {
        let state = (input + self.attend(&self.norms[0].forward(input)?)?)?;
        self.feed_forward(&self.norms[1].forward(&state)?)? + state
    }

    fn attend(&mut self, input: &Tensor) -> Result<Tensor> {
        let (batch, new, width) = input.dims3()?;
        let shape = (batch, new, 3, width / HEAD_SIZE, HEAD_SIZE);
        let all = self.query_key_value.forward(input)?.reshape(shape)?.permute((2, 0, 3, 1, 4))?;
        let part = |index: usize| all.i(index)?.contiguous();
        let queries = part(0)?;
        let (keys, values) = self.remember(&part(1)?, &part(2)?)?;
        let total = keys.dim(TOKEN_AXIS)?;
        let hidden = |row, column| if column > total - new + row { f32::NEG_INFINITY } else { 0.0 };
        let mask = (0..new * total).map(|index| hidden(index / total, index % total));
        let mask = Tensor::from_iter(mask, input.device())?.reshape((new, total))?;

        let scores = (queries.matmul(&keys.t()?)? / (HEAD_SIZE as f64).sqrt())?;
        let mixed = softmax_last_dim(&scores.broadcast_add(&mask)?)?.matmul(&values)?;
        self.attention_out.forward(&mixed.transpose(1, 2)?.flatten_from(2)?)
    }

    /// Adds keys and values to the cache, and returns all that it holds.
    fn remember(&mut self, keys: &Tensor, values: &Tensor) -> Result<(Tensor, Tensor)> {
        self.cache.append(keys, values)
    }

    fn feed_forward(&self, input: &Tensor) -> Result<Tensor> {
        self.narrow.forward(&self.widen.forward(input)?.gelu()?)
    }
}

struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    fn load(weights: VarBuilder) -> Result<Self> {
        Ok(Self { weight: weights.get_unchecked("weight")?, bias: weights.get_unchecked("bias")? })
    }

    #[profile_kernel(
        name = "linear",
        bytes = 4 * self.weight.elem_count(),
        flops = 2 * input.elem_count() * self.bias.elem_count()
    )]
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (batch, new, _) = input.dims3()?;
        let product = input.flatten_to(1)?.matmul(&self.weight)?;
        product.broadcast_add(&self.bias)?.reshape((batch, new, ()))
    }
}
