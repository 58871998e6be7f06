// Package direct reads launch plans: the aot_exports and artifact_resources of
// a manifest row, which describe CUDA kernel launches as data.
//
//	plan, err := row.Artifact.Select(args)
//	packer, err := plan.Steps[0].NewPacker(offsets)
//	launches, err := packer.Pack(args)
//
// [Decode] accepts exactly the rows that the validator loads, and warns about
// those that load but can never work. The manifest package calls it for you.
//
// Decoding also compiles each export's expressions and parameters. A [Packer]
// then turns a call's arguments into grids and parameter buffers without
// allocating. Nothing here touches a GPU; verify/native launches the result.
//
// # The format
//
// Only the rules 2026-08 allow launch plans, and not in the moe slots. The bundle
// needs the step build_cute_cubin.py in rebuild.json. A row with exports has no
// prepare, setup, base_kernel, override_point or cuda_sources.
//
// Below, "?" marks an optional key. Unknown keys are refused, ranges are inclusive,
// and a bool or a float never passes for an integer. A rule marked "on each call" is
// not checked when the bundle loads. If constants alone break such a rule, the bundle
// gets the warning direct_never_runs.
//
// A plan gets its values from these sources:
//
//   - input.NAME is a read-only tensor or a scalar of the slot.
//   - output.NAME is a tensor to fill. It is output.block_scores in
//     attention.msa_block_score, and output.topk_idx in attention.msa_prefill_block_score.
//   - stream.current is the caller's stream.
//   - group.current is a collective's group, and group.rank and group.size are i32 scalars.
//   - workspace.*, prepared.* and state.* are the row's resources.
//
// # Exports
//
// A row has at most 16 [[ops.aot_exports]] tables, with these keys:
//
//	provider        cutlass.cute.cubin.v1
//	name            [a-z0-9][a-z0-9._-]{0,63}, unique in the row
//	plan?           a name of the same form, or "default"
//	factory         an ASCII Python identifier that is no keyword
//	profile_inputs  distinct max_active_clusters.cluster_size_N, for N of 1, 2, 4, 8 or 16
//	role?           init, prepare, reset, run (the default) or destroy
//	step?           0 (the default) to 255
//	bindings        at most 64; see below
//	device_plan     see below
//	prelaunch?      at most 16 fills, {op = "fill", target, value}, of an output or a resource;
//	                the value is a bool, a number, "-inf", "+inf" or "nan"
//	specializes?    scalars fixed at compile time, as in {"input.block_size" = 128}; the
//	                row's metadata must pin each one's capability to the same value and type
//
// The optional keys provider_capability_requirements and
// specialization_capability_requirements only restate what the others imply.
//
// Exports with the same plan name form a plan:
//
//   - Their steps are distinct, and their roles come in the order above, with at least one run.
//   - Only run steps name inputs and outputs, and together they bind or fill every output.
//   - Every plan binds or fills every resource. A workspace is not used in init or destroy.
//     A prepared resource is used in a prepare step, bound in a run step, and not used in
//     init or reset.
//   - The resources of one destroy step share a lifetime and a scope.
//   - A plan's steps have equal specializes. Of two plans, one specialises on all that the
//     other does and more. A call takes the most specialised plan that matches.
//
// Resources are allocated on first use, for each plan, stream and shape. An init step runs
// once for each set of buffers that it names, and a destroy step when they are released.
// A prepare step runs once for each stream and each address, shape, strides and dtype of the
// arguments that size prepared.*. The reset and run steps run on each call, fills first.
// Allocation, init, prepare and destroy fail during a graph capture.
//
// # Bindings
//
// The device plan names a binding by its index. Each has a kind, a source and a projection
// of that source. The projection in brackets is the default.
//
//	tensor     of a tensor: [descriptor]. It may have unsqueeze (at most 8 axes, as in Torch),
//	           assumed_align (checked on each call) and leading_dim (which has no effect).
//	pointer    of a tensor: device_ptr; of the group: native_handle or peer_ptr_table. It may
//	           have assumed_align. A peer table names a group_ipc resource as peer_resource.
//	scalar     of a scalar: [value]; of a tensor: shape or stride, with axis, or numel, rank or
//	           storage_offset; of the group: rank or size. Its cast keeps a bool, an integer or
//	           a float what it is, and on each call an integer must fit.
//	stream     of the stream: [identity].
//	group      of the group: [identity].
//	aggregate  has no source, and no parameter can read it. It has cast (Shape, Coord, Tile,
//	           IntTuple or Stride), component_cast (i32 or i64) and components: nested lists
//	           of {static} or {source, projection, cast, axis?}, at most 4 deep with 16 items
//	           a list and 32 leaves, 16 of them dynamic.
//
// # Resources
//
// A row has at most 32 [[ops.artifact_resources]] tables, with these keys:
//
//	name, lifetime  workspace.* with call, prepared.* with prepared, or state.* with engine
//	scope?          rank_local (the default) or, except for a workspace, group_ipc
//	dtype           bool, i8 to u64, f16, bf16, f32, f64, f8e4m3fn, f8e4m3fnuz, f8e5m2 or f8e5m2fnuz
//	alignment       a power of two, from the element's size to 2^20
//	shape           extents {factors, divisor?}, each the product of at most 8 factors over
//	                the divisor, rounded up
//
// A factor is {static}, or {source, projection, upper_bound, axis?} over a tensor's shape,
// numel or rank, an integer's value, or the group's size. On each call it must lie from 0 to
// its bound. At the upper bounds an extent is below 2^31, a resource holds at most 64 GiB, and
// all hold at most 128 GiB. Only the slot's own arguments size a prepared resource. Contents
// start undefined.
//
// # Device plans
//
// A device plan is {schema = "cacheon.device-launch-plan.v1", kernels, launches}. Its kernels,
// at most 1024 of the form {name, parameter_sizes}, are sorted by name and match the CUBIN's
// by position. It has at most 256 launches, with these keys:
//
//	ordinal           the launch's index
//	kernel            a kernel's name
//	stream_binding    a stream binding's index
//	grid, block,      {x, y, z} of expressions. On each call the extents are 1 to 2^32-1, a block
//	cluster?          has at most 1024 threads, and a cluster at most 32 blocks that divide the grid
//	shared_mem_bytes  an expression, from 0 to 2^20 on each call
//	attributes        any of cooperative, programmatic_stream_serialization, priority,
//	                  cluster_scheduling (default, spread or load_balancing), and
//	                  portable_cluster_mode and shared_memory_mode (default, require_portable or
//	                  allow_non_portable); the two about clusters need a cluster on each call
//	parameters        at most 256 of {kind, size, ...}, with the kernel's sizes, packed little-endian
//
// A parameter has one of these kinds:
//
//   - pointer (8 bytes) has a binding, of a tensor or a pointer.
//   - scalar has a scalar_type (bool, an integer type, f16, f32 or f64) and an expression.
//     On each call the value must be of that class and fit; a float is rounded once.
//   - packed_struct (1 to 4096 bytes) has at most 64 fields that do not overlap, over zeros.
//     Each has an offset, and scalar_type with expression, or tensor_binding, or lowercase data_hex.
//   - cutlass_fast_divmod_i32_v1 and cute_fast_divmod_i32_v1 (12 bytes) have an expression for
//     the divisor, which is 1 to 2^31-1 on each call.
//   - tma_descriptor (128 bytes) has a table tma with binding, element_type, interleave, swizzle,
//     l2_promotion, oob_fill, and the lists of expressions global_dims, global_strides (in bytes,
//     and one fewer), box_dims and element_strides, innermost first. It has at most 5 axes, and
//     on each call must keep the rules of cuTensorMapEncodeTiled.
//   - group_handle (8 bytes) has a binding and a group_projection. It loads, but the validator
//     does not admit it.
//
// # Expressions
//
// An expression is {schema = "cacheon.cuda-expression-dag.v1", nodes, result}, with at most 128
// nodes, whose operands index earlier nodes. A value is a bool, an int64 or a finite float64, and
// is never converted. Every node is evaluated on each call, used or not, and none may meet a
// wrong type, an overflow or a result that is not finite. A node's op is one of these:
//
//   - const has a value: a bool, an integer, or {f64_hex = "0x1.8000000000000p+0"} as Python's
//     float.hex spells it.
//   - binding_scalar, tensor_numel, tensor_storage_offset and tensor_element_size have a binding.
//   - tensor_dim and tensor_stride have a binding and one of at most 16 axes. Strides count elements.
//   - neg, add, sub, mul, min and max take numbers of one type; min and max take 1 to 8.
//   - floor_div, ceil_div and mod take two integers, the second positive.
//   - eq, ne, lt, le, gt and ge take two values of one type.
//   - not, and and or take bools, and select takes a bool and two values of one type.
package direct
