//! GPT-2, with a cache of keys and values.

use candle_core::{D, IndexOp, Module, Result, Tensor};
use candle_nn::{LayerNorm, VarBuilder, layer_norm, ops::softmax_last_dim};
use rocinstr::{kernel, profile_kernel, trace};

/// The same in every size of GPT-2.
const HEAD_SIZE: usize = 64;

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

    /// The likeliest token after those seen so far and `input`.
    #[trace(fields(tokens = input.len()))]
    pub fn next_token(&mut self, input: &[u32]) -> Result<u32> {
        let ids = Tensor::new(input, self.tokens.device())?;
        let positions = self.positions.narrow(0, self.seen, input.len())?;
        let mut state = (self.tokens.index_select(&ids, 0)? + positions)?;
        for block in &mut self.blocks {
            state = block.forward(&state)?;
        }
        self.seen += input.len();
        let last = self.norm.forward(&state.i(input.len() - 1..)?)?;
        let size = self.tokens.elem_count();
        let logits =
            kernel!("logits", bytes = 4 * size, flops = 2 * size, last.matmul(&self.tokens.t()?));
        logits?.flatten_all()?.argmax(0)?.to_scalar()
    }
}

struct Block {
    norms: [LayerNorm; 2],
    query_key_value: Linear,
    attention_out: Linear,
    widen: Linear,
    narrow: Linear,
    cache: Option<(Tensor, Tensor)>,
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
            cache: None,
        })
    }

    fn forward(&mut self, input: &Tensor) -> Result<Tensor> {
        let state = (input + self.attend(&self.norms[0].forward(input)?)?)?;
        self.feed_forward(&self.norms[1].forward(&state)?)? + state
    }

    fn attend(&mut self, input: &Tensor) -> Result<Tensor> {
        let (new, width) = input.dims2()?;
        let shape = (new, 3, width / HEAD_SIZE, HEAD_SIZE);
        let all = self.query_key_value.forward(input)?.reshape(shape)?.permute((1, 2, 0, 3))?;
        let part = |index: usize| all.i(index)?.contiguous();
        let (queries, mut keys, mut values) = (part(0)?, part(1)?, part(2)?);
        if let Some((old_keys, old_values)) = &self.cache {
            keys = Tensor::cat(&[old_keys, &keys], 1)?;
            values = Tensor::cat(&[old_values, &values], 1)?;
        }
        let total = keys.dim(1)?;
        let hidden = |row, column| if column > total - new + row { f32::NEG_INFINITY } else { 0.0 };
        let mask = (0..new * total).map(|index| hidden(index / total, index % total));
        let mask = Tensor::from_iter(mask, input.device())?.reshape((new, total))?;

        let scores = (queries.matmul(&keys.t()?)? / (HEAD_SIZE as f64).sqrt())?;
        let mixed = softmax_last_dim(&scores.broadcast_add(&mask)?)?.matmul(&values)?;
        self.cache = Some((keys, values));
        self.attention_out.forward(&mixed.transpose(0, 1)?.flatten_from(D::Minus2)?)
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
        flops = 2 * input.dims()[0] * self.weight.elem_count()
    )]
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.matmul(&self.weight)?.broadcast_add(&self.bias)
    }
}
