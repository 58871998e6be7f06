package reference

// These say whether the engine can send what a probe tries. The engine is SGLang
// 0.5.20 behind the validator's adapters, and the paths are under sglang/srt.
const (
	sendsEmptyRows = "With data-parallel attention a rank can be idle. `models/qwen3.py` then skips attention, but still calls the MLP, " +
		"and `RMSNorm.forward_cuda` has its own test for an empty input, which the adapter replaces with the rest of that method."
	sendsEmptyBatch = "`MiniMaxM3MoE.forward_normal` in `models/minimax_m3.py` has a branch for a rank with no tokens, which calls the experts and then the all-reduce."
	sendsSlicedRows = "Latent attention normalises `latent_cache[..., :kv_lora_rank]` (`models/deepseek_common/attention_forward_methods/forward_mla.py`), and the adapter makes no copy."
	sendsSlicedQ    = "`models/minimax_m3.py` splits q from the fused projection and rotates it in place, and the adapter makes no copy."
	sendsPadding    = "A CUDA graph runs a batch padded to the size that it was captured at. The padding holds what earlier batches and uninitialised buffers left, and its results are dropped."
	sendsStale      = "The allocator frees a page without clearing it (`mem_cache/allocator/paged.py`), and padding tokens write to slot 0 (`mem_cache/memory_pool.py`)."
	sendsTrimmed    = "The trimmed tokens are the padding of a CUDA graph, so their rows and scales hold whatever the experts made of it."
	sendsScattered  = "With a page size other than the block size, `layers/attention/minimax_sparse_backend.py` takes the Triton path, which is the one that the adapter wraps."
	sendsInt64      = "`req_pool_indices` and `seq_lens` are int64 in `model_executor/runner_utils/buffers.py`, and the backend passes them on as they are."
	sendsInt32      = "`_resolve_extend_meta` in `layers/attention/minimax_sparse_backend.py` makes the offsets int32, and leaves the request indices int64."
	sendsAnyLogit   = "Nothing in the engine bounds a logit, and its own kernels mask with -inf."
	sendsLargeCache = "The cache takes all free memory, so with few layers on a rank one layer's passes 2^31 elements. SGLang's own kernels widen slots to int64."
	sendsLargeTable = "`ReqToTokenPool` in `mem_cache/memory_pool.py` has a row of the whole context for each of up to 4,096 requests. SGLang's own kernels widen the row to int64."
	sendsLargeLayer = "A rank holds its part of all experts in one tensor: 384 of 1,024 by 7,168 are 2.8 billion elements."
	sendsSubgroup   = "With pipeline parallelism the world holds several tensor-parallel groups (`initialize_model_parallel` in `distributed/parallel_state.py`)."
	sendsInterleave = "The CuteDSL runner of `layers/quantization/modelopt_quant.py` stores w13 that way, and the adapter names the layout in `cacheon_w13_layout`."
	sendsNoShared   = "`models/minimax_m3.py` keeps the shared expert out of the layer when its fusion is turned off."

	neverSlicedGates   = "The input is the whole result of the gate and up projection, and `SiluAndMul.forward_cuda` gives it to a kernel that takes no strides."
	neverSlicedTokens  = "The experts get the result of a norm or an all-reduce, and routing tensors that top-k has just made. The adapter of the slot that also reduces refuses any other."
	neverSlicedReduce  = "The adapter leaves a call to the stock kernel unless every input is contiguous."
	neverSlicedCache   = "The pools allocate each layer's cache, and the page table, as whole tensors (`mem_cache/memory_pool.py`). Only q can be a slice: see `strided-query`."
	neverCalled        = "No adapter installs this slot, so only `verify` calls it, with dense tensors."
	neverTransposed    = "The engine stores activations and the cache token by token."
	neverOneAxis       = "Activations keep their axis of tokens, even for a single token."
	neverHuge          = "By default prefill is cut into chunks of at most 16,384 tokens (`arg_groups/memory_hook.py`), so a row would need 131,072 elements."
	neverRepeatedBlock = "The blocks come from a top-k, and `topk_index_reduce` removes repeats when it joins the choices of several heads."
	neverRepeatedRow   = "The map undoes the sort of picks by expert, so it is a permutation."
	neverRepeatedPick  = "The picks come from a top-k, so they are distinct, and a fused shared expert is always the last."
	neverNegativeID    = "`layers/moe/topk.py` marks padding with -1 only if it is given `num_token_non_padded`. Models pass that only on their expert-parallel paths, such as `forward_deepep`, where the adapter keeps the stock kernel."
	neverExactScores   = "The scores only ever feed a top-k."
)

// sent returns p with the evidence that the engine can send its input.
func (p Probe) sent(reason string) Probe {
	p.Reason = reason
	return p
}

// open returns p with the evidence that the engine cannot send its input.
func (p Probe) open(reason string) Probe {
	p.Open, p.Reason = true, reason
	return p
}
