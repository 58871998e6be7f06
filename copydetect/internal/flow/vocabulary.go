package flow

import (
	"strings"
	"sync"
)

// A word is what the vocabulary knows of a name.
type word uint8

const (
	unknown    word = iota // perhaps the author's own
	pure                   // computes a value
	effect                 // also changes something
	conversion             // yields its first argument, in another type or layout
	property               // reads a fact about its first argument
	position               // says where in the grid the code runs
	check                  // asserts, logs or hints; no part of the work
)

// A vocabulary holds the names of a language's libraries, which an author cannot
// change. It is fixed, so that a definition's steps never depend on what else its
// bundle declares.
type vocabulary map[string]word

func newVocabulary(lists map[word]string) vocabulary {
	words := make(vocabulary, 512)
	for w, names := range lists {
		for name := range strings.FieldsSeq(names) {
			words[name] = w
		}
	}
	return words
}

var pythonWords = sync.OnceValue(func() vocabulary {
	return newVocabulary(map[word]string{
		pure:   pythonPure,
		effect: pythonEffects,
		conversion: `to type type_as cast float double half bfloat16 int long bool contiguous detach item data_ptr constexpr
			multiple_of max_contiguous max_constancy`,
		property: "shape size stride numel ndim dim dtype device element_ty element_size is_contiguous is_cuda len",
		position: "program_id thread_idx block_idx",
		check:    "print static_assert static_print device_assert device_print assume",
	})
})

var cudaWords = sync.OnceValue(func() vocabulary {
	return newVocabulary(map[word]string{
		pure:   cudaPure,
		effect: cudaEffects,
		conversion: `static_cast reinterpret_cast const_cast dynamic_cast float double half int long bool unsigned size_t
			int32_t int64_t uint32_t uint64_t contiguous data_ptr __ldg __ldcs __ldca __ldcg __ldlu __ldcv`,
		property: "x y z w size sizes stride numel dim scalar_type is_contiguous is_cuda",
		check:    "printf fprintf assert static_assert __builtin_assume TORCH_CHECK TORCH_INTERNAL_ASSERT AT_ASSERTM sizeof alignof decltype",
	})
})

// pythonSynonyms are other spellings of one operation.
var pythonSynonyms = map[string]string{"view": "reshape", "view_as": "reshape_as", "t": "trans"}

const pythonPure = `abs acos addmm advance all amax amin any arange argmax argmin argsort as_strided asin associative_scan atan atan2
baddbmm bincount bitwise_and bitwise_not bitwise_or bitwise_xor bmm broadcast broadcast_to bucketize cat cdiv ceil chunk clamp clamp_max
clamp_min clip clone conv1d conv2d cos cosh cummax cumprod cumsum diag diagonal div div_rn divmod dot dot_scaled einsum embedding empty
empty_like enumerate eq erf exp exp2 expand expand_as expand_dims expm1 eye fdiv finfo flatten flip floor fma fmod full full_like gather
ge gelu getattr gt histogram iinfo index_add index_select inline_asm_elementwise interleave isfinite isinf isinstance isnan join
layer_norm le lerp linear linspace load log log10 log1p log2 log_softmax logaddexp logical_and logical_not logical_or logsumexp lt
make_block_ptr make_tensor_descriptor masked_fill masked_select matmul max maximum mean min minimum mm movedim mul mv nan_to_num narrow ne
neg new_empty new_full new_ones new_zeros next_power_of_2 bit_length nonzero norm normalize num_programs one_hot ones ones_like outer pad
permute pow prod rand randint randn range ravel reciprocal reduce relu remainder repeat repeat_interleave reshape reshape_as reversed
rms_norm roll round rsqrt scaled_dot_product_attention _scaled_mm scatter scatter_add searchsorted select sigmoid sign silu sin sinh slice
softmax softplus sort sorted split sqrt sqrt_rn square squeeze stack static_range std sub sum swizzle2d t take_along_dim tan tanh tensor
tile topk trans transpose tril triu trunc umulhi unbind unflatten unfold unique unsqueeze var var_mean view view_as where xor_sum zeros
zeros_like zip add addcmul `

const pythonEffects = `store atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor debug_barrier
add_ addcmul_ addmm_ baddbmm_ clamp_ copy_ div_ exp_ fill_ index_add_ index_copy_ index_fill_ index_put_ masked_fill_ masked_scatter_ mul_
neg_ pow_ rsqrt_ scatter_ scatter_add_ scatter_reduce_ sigmoid_ sqrt_ sub_ tril_ triu_ zero_ append extend all_reduce all_gather
all_gather_into_tensor all_to_all all_to_all_single reduce_scatter reduce_scatter_tensor barrier isend irecv send recv synchronize `

const cudaPure = `abs min max fma exp exp2 log log2 pow sqrt rsqrt sin cos tanh erf floor ceil round isnan isinf
fabs fabsf fmax fmaxf fmin fminf fmaf expf exp2f expm1f logf log2f log1pf powf sqrtf rsqrtf sinf cosf tanf tanhf coshf sinhf
erff floorf ceilf roundf rintf truncf fmodf copysignf ldexpf frexpf __expf __exp10f __logf __log2f __powf __sinf __cosf __tanhf __fdividef
__frcp_rn __frsqrt_rn __fsqrt_rn __fmaf_rn __fmul_rn __fadd_rn __saturatef __float2half __float2half_rn __half2float __float2bfloat16
__float2bfloat16_rn __bfloat162float __half22float2 __float22half2_rn __floats2half2_rn __bfloat1622float2 __float22bfloat162_rn
__floats2bfloat162_rn __halves2half2 __halves2bfloat162 __low2float __high2float __float_as_int __float_as_uint __int_as_float
__uint_as_float __float2int_rn __hadd __hadd2 __hsub __hsub2 __hmul __hmul2 __hfma __hfma2 __hdiv __hmax __hmax2 __hmin __habs __habs2 hexp
h2exp __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync __ballot_sync __any_sync __all_sync __activemask __match_any_sync
__reduce_add_sync __reduce_max_sync __reduce_min_sync __popc __popcll __clz __ffs __brev __byte_perm __umulhi __dp4a __funnelshift_l
__funnelshift_r __cvta_generic_to_shared make_float2 make_float4 make_int2 make_int4 make_uint2 make_uint4 make_half2 dim3
this_thread_block this_grid this_cluster tiled_partition thread_rank meta_group_rank meta_group_size shfl shfl_down shfl_up shfl_xor
inclusive_scan exclusive_scan map_shared_rank getCurrentCUDAStream make_tensor make_layout make_shape make_stride make_coord make_gmem_ptr
make_smem_ptr local_tile local_partition partition_S partition_D partition_A partition_B partition_C get_slice get_thread_slice `

const cudaEffects = `atomicAdd atomicSub atomicMax atomicMin atomicCAS atomicExch atomicInc atomicDec atomicAnd atomicOr atomicXor __stcs __stcg
__stwt __stwb __syncthreads __syncwarp __threadfence __threadfence_block __threadfence_system __nanosleep __pipeline_memcpy_async
__pipeline_commit __pipeline_wait_prior memcpy memset memcpy_async load_matrix_sync store_matrix_sync mma_sync fill_fragment sincosf
__sincosf cudaMalloc cudaFree cudaMemcpy cudaMemcpyAsync cudaMemset cudaMemsetAsync cudaFuncSetAttribute cudaDeviceSynchronize `
