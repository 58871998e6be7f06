package catalog

import "cmp"

func defaultSlots() []Slot {
	var (
		exact   = Correctness{Mode: AllClose}
		most    = Correctness{Mode: MatchedRatio, MinRatio: "0.99"}
		group   = Arg{Name: "group", Kind: Group}
		eps     = scalar("eps", F64, "eps")
		smScale = scalar("sm_scale", F64, "sm_scale")
		opCalls = []string{"architecture", "dtype", "last_dim"}
	)
	const kl = "0.03"
	return []Slot{
		complete("", "v1", Slot{
			ID: "activation.silu_and_mul", Kind: Op, Summary: "SiLU of the first half of each row, times the second half",
			Args:       []Arg{in("x", "(..., 2d)"), out("out", "(..., d)")},
			LiveFields: opCalls,
			Contract:   Contract{Entry: "silu_and_mul", DynamicInputs: []string{"x"}, Correctness: exact, BindingFamilyID: "sglang.activation.silu_and_mul.v1"},
		}),
		complete("", "v1", Slot{
			ID: "norm.rmsnorm", Kind: Op, Summary: "RMS normalisation with a weight, without a residual",
			Args:       []Arg{in("x", "(..., H)"), in("weight", "(H)"), out("out", "(..., H)"), eps},
			LiveFields: opCalls,
			Contract:   Contract{Entry: "rmsnorm", DynamicInputs: []string{"x"}, Correctness: exact, BindingFamilyID: "sglang.norm.rmsnorm.v1"},
		}),
		complete("", "v1", Slot{
			ID: "attention.sdpa", Kind: Block, Summary: "dense attention with grouped kv heads",
			Args: []Arg{in("q", "(T, Hq, D)"), in("k", "(S, Hkv, D)"), in("v", "(S, Hkv, D)"), out("out", "(T, Hq, D)"), smScale, scalar("causal", Bool, "causal")},
			Contract: Contract{
				Entry: "attention", DynamicInputs: []string{"q", "k", "v"}, Correctness: most, KLThreshold: kl,
				BindingFamilyID: "sglang.attention.radix.v1",
			},
		}),
		complete("attention.minimax-sparse-decode", "v1", Slot{
			ID: "attention.decode", Kind: Block, Summary: "paged decode attention over selected blocks",
			Args: []Arg{
				in("q", "(B, Hq, D)"), in("k_cache", "(N, Hkv, D)"), in("v_cache", "(N, Hkv, D)"),
				in("req_to_token", "(R, L)").of(Int32), in("seq_lens", "(B)").of(Int32), in("req_pool_indices", "(B)").of(Int32),
				in("topk_idx", "(Hkv, B, K)").of(Int32), out("out", "(B, Hq, D)"), smScale, scalar("block_size", I32, "block_size"),
			},
			Contract: Contract{
				Entry: "attention_decode", Correctness: most, KLThreshold: kl, BindingFamilyID: "sglang.attention.minimax-sparse-decode.v1",
				DynamicInputs: []string{"q", "k_cache", "v_cache", "req_to_token", "seq_lens", "req_pool_indices", "topk_idx"},
			},
		}),
		complete("", "v1", Slot{
			ID: "attention.msa_block_score", Kind: Block, Summary: "a score for each key block at decode time",
			Args: []Arg{
				in("q", "(B, Hq, D)"), in("index_k", "(B, S, 1, D)"), in("seq_lens", "(B)").of(Int32), scalar("block_size", I64, "block_size"),
				{Name: "out", Kind: Output, Shape: "(B, S/block_size)", PlanName: "block_scores"},
			},
			Contract: Contract{
				Entry: "msa_block_score", DynamicInputs: []string{"q", "index_k", "seq_lens"}, KLThreshold: kl,
				Correctness: Correctness{Mode: TopKOverlap, TopK: 8, MinOverlap: "0.875"}, BindingFamilyID: "sglang.attention.msa.decode-score.v1",
			},
		}),
		complete("", "v2", Slot{
			ID: "attention.msa_prefill_block_score", Kind: Block, Summary: "the best key blocks for each query block of a paged prefill batch",
			Args: []Arg{
				in("q", "(T, H, D)"), in("index_k_cache", "(N, 1, D)"), in("req_to_token", "(B, L)").of(Int32), in("slot_ids", "(B)").of(Int32),
				in("cu_seqlens", "(B+1)").of(Int64), in("seq_lens", "(B)").of(Int32), in("prefix_lens", "(B)").of(Int32),
				scalar("max_seqlen_q", I64, "q_len"), scalar("max_seqlen_k", I64, "kv_len"),
				scalar("block_size_q", I64, "q_block_size"), scalar("block_size_k", I64, "block_size"), scalar("topk", I64, "top_k"),
				scalar("init_blocks", I64, "init_blocks"), scalar("local_blocks", I64, "local_blocks"), scalar("scale", F64, ""),
				in("cu_seqblocks_q", "(B+1)").of(Int64), scalar("max_seqblock_q", I64, ""), scalar("all_seqblock_q", I64, ""),
				{Name: "out_topk", Kind: Output, DType: Int32, Shape: "(H, all_seqblock_q, topk)", PlanName: "topk_idx"},
			},
			Contract: Contract{
				Entry: "msa_prefill_block_score", DynamicInputs: []string{"q", "index_k_cache"}, KLThreshold: kl,
				Correctness: Correctness{Mode: TopKOverlap, TopK: 8, MinOverlap: "0.9"}, BindingFamilyID: "sglang.attention.msa.prefill-selection.v2",
			},
		}),
		experts(Slot{
			ID: moeSlot, Kind: Block, Summary: "the routed experts of a mixture, on one rank",
			Overrides: []Override{{BaseKernel: "nvfp4_moe_megakernel", Point: "gemm1_epilogue"}},
		}, "fused_experts"),
		experts(Slot{ID: moeReduceSlot, Kind: Collective, Summary: "the routed experts of a mixture, summed over ranks"}, "fused_experts_reduce", group),
		complete("", "v1", Slot{
			ID: "collective.all_reduce", Kind: Collective, Summary: "the sum over ranks",
			Args:     []Arg{in("x", "(M, H)"), out("out", "(M, H)"), group},
			Contract: Contract{Entry: "all_reduce", DynamicInputs: []string{"x"}, Correctness: most, BindingFamilyID: "sglang.collective.all_reduce.v1"},
		}),
		complete("", "v1", Slot{
			ID: arNormSlot, Kind: Collective, Summary: "the sum over ranks plus a residual, and its RMS normalisation",
			Args: []Arg{in("x", "(M, H)"), in("residual", "(M, H)"), in("weight", "(H)"), eps, out("out_norm", "(M, H)"), out("out_residual", "(M, H)"), group},
			Contract: Contract{
				Entry: "ar_residual_rmsnorm", DynamicInputs: []string{"x", "residual"}, Correctness: most,
				BindingFamilyID: "sglang.collective.ar-fusion.v1",
			},
		}),
		complete("", "v1", Slot{
			ID: finalizeSlot, Kind: Collective, Summary: "the weighted gather of expert rows, then the sum over ranks, residual and RMS normalisation",
			Args: []Arg{
				in("gemm_out", "(Te*K, H)"), in("row_map", "(K*Te)").of(Int32), in("scales", "(Te, K)").of(Float32),
				in("residual", "(T, H)"), in("weight", "(H)"), eps, out("out_norm", "(T, H)"), out("out_residual", "(T, H)"), group,
			},
			Contract: Contract{
				Entry: "moe_finalize_ar_rmsnorm", DynamicInputs: []string{"gemm_out", "row_map", "scales", "residual"}, Correctness: most,
				BindingFamilyID: "sglang.collective.moe-finalize.v1",
			},
		}),
	}
}

// experts completes a mixture-of-experts slot. Its contract describes the
// MiniMax-M3 profile; the slot's own comparator serves when no profile applies.
func experts(s Slot, entry string, trailing ...Arg) Slot {
	s.PrepareArgs = []Arg{in("w13", "(E, 2I, H)"), in("w2", "(E, H, I)")}
	s.Args = append([]Arg{
		in("x", "(M, H)"), in("topk_ids", "(M, K)").of(Int32), in("topk_weights", "(M, K)").of(Float32),
		{Name: "prepared", Kind: Prepared}, out("out", "(M, H)"),
	}, trailing...)
	s.Correctness = Correctness{Mode: MatchedRatio, MinRatio: "0.97"}
	s.Contract = Contract{
		Entry: entry, Prepare: "prepare", DynamicInputs: []string{"x", "topk_ids", "topk_weights"},
		Correctness: miniMaxM3().Correctness, BindingFamilyID: moeFamily,
	}
	s = complete("", "v1", s)
	s.Contract.InputABIID = s.ID + ".modelopt-nvfp4-gate-up.input.v3"
	s.Contract.ReferenceID = s.ID + ".m3-swigluoai.reference.v2"
	s.Contract.VerificationProfileID = s.ID + ".m3-nvfp4.verify.v3"
	return s
}

// complete fills in what the built-in contracts share. The ABI's IDs start with
// prefix, or else with the slot's ID.
func complete(prefix, version string, s Slot) Slot {
	prefix = cmp.Or(prefix, s.ID)
	c := &s.Contract
	c.SlotID, c.Kind = s.ID, s.Kind
	c.InputABIID, c.OutputABIID = prefix+".input."+version, prefix+".output."+version
	c.ReferenceID, c.VerificationProfileID = prefix+".reference."+version, prefix+".verify."+version
	c.Tolerances = []Tolerance{{BFloat16, "0.02", "0.02"}, {Float16, "0.01", "0.01"}, {Float32, "0.00001", "0.00001"}}
	return s
}

func in(name, shape string) Arg  { return Arg{Name: name, Kind: Input, Shape: shape} }
func out(name, shape string) Arg { return Arg{Name: name, Kind: Output, Shape: shape} }

func scalar(name string, t ScalarType, field string) Arg {
	return Arg{Name: name, Kind: Scalar, Type: t, Field: field}
}

func (a Arg) of(d DType) Arg {
	a.DType = d
	return a
}
