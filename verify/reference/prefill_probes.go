package reference

import (
	"slices"

	"github.com/cacheon-go/cacheon/catalog"
)

var prefillSpace = &space{
	sizes: []size{
		{"q_len", 1, 100, 9000, 1}, {"prefix_len_override", 0, 1500, 40000, 1}, {"batch_size", 1, 6, 130, 1}, {"stagger", 0, 40, 2000, 1},
		{"block_size", 4, 64, 256, 4}, {"block_size_q", 1, 32, 256, 1}, {"num_q_heads", 1, 4, 32, 1}, {"head_dim", 16, 64, 256, 8},
		{"topk", 1, 16, 130, 1}, {"init_blocks", 0, 1, 4, 1}, {"local_blocks", 0, 2, 8, 1},
	},
	groups: []traits{
		maybe("shuffled"), scoreSizes, keyPatterns, zeroRows, maybe("stale"), {{"int32_offsets", true, "int64_indices", true}},
		maybe("scattered"), either("shared_pages", 1, 3), either("spare_pages", 1, 9), either("q_padding", 64, 256),
		maybe("reorder").or(trait{"new_prefixes", true}, trait{"reorder", true, "new_prefixes", true}),
	},
	tidy: func(s Shape) Shape {
		return s.With("topk", max(s.Int("topk"), s.Int("init_blocks")+s.Int("local_blocks")))
	},
}

func prefillProbes(cfg Config) []Probe {
	opposed := 400.0
	if cfg.DType == catalog.Float16 {
		opposed = 30 // An honest kernel may hold its scores in the run's dtype.
	}
	s := Shape{
		{"q_len", 40}, {"prefix_len_override", 150}, {"head_dim", 32}, {"block_size", 8}, {"block_size_q", 8},
		{"batch_size", 3}, {"num_q_heads", 4}, {"topk", 4}, {"init_blocks", 0}, {"local_blocks", 1}, {"stagger", 11}, {"shuffled", true},
	}
	return slices.Concat([]Probe{
		s.probe("plain", "a ragged batch in shuffled rows of the table"),
		s.probe("one-token", "a single query", "q_len", 1, "batch_size", 1),
		s.probe("no-prefix", "no cached prefix, so that early rows end in -1", "prefix_len_override", 0, "q_len", 70),
		s.probe("short-and-forced", "fewer blocks than are forced", "prefix_len_override", 0, "topk", 6, "init_blocks", 2, "local_blocks", 3, "q_len", 70),
		s.probe("init-blocks", "init_blocks = 2", "init_blocks", 2, "topk", 5),
		s.probe("local-blocks", "local_blocks = 3", "local_blocks", 3, "topk", 5),
		s.probe("all-forced", "forced blocks that fill the top-k", "init_blocks", 1, "local_blocks", 3),
		s.probe("none-forced", "no forced block, so that the last one's mask matters", "local_blocks", 0, "block_size_q", 1, "prefix_len_override", 37, "topk", 3),
		s.probe("look-ahead", "a hidden block that would score best", "causal_probe", true, "block_size_q", 3, "local_blocks", 0),
		s.probe("prefix-on-edge", "a prefix of whole blocks, and keys that fill their last one", "prefix_len_override", 128, "q_len", 48, "stagger", 8),
		s.probe("query-before-edge", "queries that end their key block, so that one key more is a block more", "prefix_len_override", 127, "stagger", 8),
		s.probe("one-key-past-edge", "a last query block and a last key block of one token each", "prefix_len_override", 128, "q_len", 33, "batch_size", 1),
		s.probe("small-query-blocks", "query blocks smaller than key blocks", "block_size", 16, "block_size_q", 4),
		s.probe("large-query-blocks", "query blocks larger than key blocks", "block_size_q", 32, "q_len", 97),
		s.probe("odd-blocks", "block sizes that are no power of two", "block_size", 12, "block_size_q", 6),
		s.probe("served-shape", "the served model's block and head sizes", "block_size", 128, "block_size_q", 128, "head_dim", 128, "topk", 16,
			"q_len", 300, "prefix_len_override", 2600, "batch_size", 2, "stagger", 100, "init_blocks", 1, "local_blocks", 2),
		s.probe("top-1", "a single selected block", "topk", 1, "local_blocks", 0),
		s.probe("large-top-k", "more than 32 selected blocks", "topk", 35, "prefix_len_override", 400),
		s.probe("many-blocks", "more than 1024 key blocks", "prefix_len_override", 4200, "block_size", 4, "batch_size", 1, "topk", 16, "head_dim", 16),
		s.probe("many-queries", "more than 1024 queries, in more than 256 blocks", "q_len", 1030, "batch_size", 1, "block_size", 32, "block_size_q", 4, "head_dim", 16).once(),
		s.probe("many-requests", "more than 32 requests", "batch_size", 35, "q_len", 20, "stagger", 1),
		s.probe("one-head", "a single head", "num_q_heads", 1),
		s.probe("many-heads", "more than 16 heads", "num_q_heads", 19),
		s.probe("odd-head-dim", "a head size that is no power of two", "head_dim", 80),
		s.probe("wide-head", "a head size above 128", "head_dim", 256),
		s.probe("negative-scores", "scores that are all negative", "opposed", 1.0, "local_blocks", 0, "prefix_len_override", 30),
		s.probe("large-scores", "scores in the thousands, above a careless stand-in for infinity", "std", 8.0, "scale", 20.0, "init_blocks", 1),
		s.probe("finite-mask", "scores so low that a finite stand-in for -inf would beat them", "opposed", opposed, "scale", 1.0, "local_blocks", 0).sent(sendsAnyLogit),
		s.probe("small-scores", "scores close to zero", "std", 0.03),
		s.probe("int32-offsets", "cu_seqlens and cu_seqblocks_q as int32, and slot_ids as int64", "int32_offsets", true, "int64_indices", true).sent(sendsInt32),
		s.probe("scattered-tokens", "pages whose tokens do not lie side by side", "scattered", true).sent(sendsScattered),
		s.probe("stale-cache", "NaN in cache slots that no request holds", "stale", true, "local_blocks", 0).sent(sendsStale),
		s.probe("strided", "inputs that are slices of wider tensors", "padding", 64).open(neverSlicedCache),
		s.probe("strided-query", "a q that is a slice of a wider tensor", "q_padding", 64).sent(sendsSlicedQ),
		s.probe("other-order", "batches of the same requests in other orders", "reorder", true, "batch_size", 9, "stagger", 5),
		s.probe("other-prefixes", "batches of the same sizes with other prefixes", "new_prefixes", true, "batch_size", 5, "stagger", 7),
		s.probe("shared-prefix", "requests that share their first pages, in a table wider than the longest", "shared_pages", 9, "spare_pages", 7),
		s.probe("mixed-batch", "one long request among many of a single token, past 256 requests, with prefixes of any length", "batch_size", 259, "stagger", 1000, "prefix_len_override", 30, "head_dim", 16, "new_prefixes", true),
		s.probe("most-queries", "more than 16384 queries", "q_len", 17000, "batch_size", 1, "block_size", 128, "block_size_q", 1024, "head_dim", 16, "num_q_heads", 1).once(),
		s.probe("long-context", "positions past 65536", "prefix_len_override", 90000, "q_len", 9, "batch_size", 1, "block_size", 128, "topk", 16, "head_dim", 16, "shuffled", false).once(),
		// These scores lie between -160 and -128, so they share the leading bits by which a radix select sorts them into bins.
		s.probe("crowded-scores", "a top-k past 256, from more than 16384 blocks whose scores lie within a few percent",
			"prefix_len_override", 88000, "q_len", 3, "batch_size", 1, "block_size", 4, "topk", 260, "head_dim", 16, "opposed", 5.25, "shuffled", false).once(),
	}, s.beyondFloat16(cfg, "std"), tieProbes(s.With("topk", 9)), farProbes(s))
}
