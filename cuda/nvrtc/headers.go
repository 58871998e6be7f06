package nvrtc

import (
	"maps"
	"regexp"
	"strings"
)

// preludeName is the header that every program gets first, as nvcc's get cuda_runtime.h.
const preludeName = "cacheon_prelude.h"

// integers are spelt as the toolkit's own headers spell them under NVRTC, so that the two agree.
const integers = `
typedef signed char int8_t; typedef unsigned char uint8_t;
typedef short int16_t; typedef unsigned short uint16_t;
typedef int int32_t; typedef unsigned int uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
`

const prelude = `
#define INFINITY __builtin_bit_cast(float, 0x7f800000u)
#define NAN __builtin_bit_cast(float, 0x7fc00000u)
`

const stdint = `#pragma once` + integers + `
typedef long long intptr_t; typedef unsigned long long uintptr_t;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t; using ::size_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
`

// constants returns a header that defines each name, unless the toolkit's headers have.
func constants(pairs string) string {
	return regexp.MustCompile(`(\w+)=(\S+)`).ReplaceAllString(pairs, "\n#ifndef $1\n#define $1 ($2)\n#endif\n")
}

// standardHeaders stands in for the parts of the C and C++ libraries that device code commonly
// includes. NVRTC declares the mathematical functions, printf, assert and memcpy itself.
func standardHeaders() map[string]string {
	mathematics := "#pragma once\nnamespace std {\n"
	for name := range strings.FieldsSeq(`abs fabs exp exp2 expm1 log log2 log1p sqrt pow sin cos tanh erf floor ceil
		round rint trunc fmax fmin fma fmod copysign isnan isinf isfinite`) {
		mathematics += "using ::" + name + "; "
	}
	c := map[string]string{
		"stdint": stdint + constants(`INT8_MAX=127 INT8_MIN=-128 UINT8_MAX=255 INT16_MAX=32767 INT16_MIN=-32768 UINT16_MAX=65535
			INT32_MAX=2147483647 INT32_MIN=-2147483647-1 UINT32_MAX=4294967295U INT64_MAX=9223372036854775807LL
			INT64_MIN=-9223372036854775807LL-1 UINT64_MAX=18446744073709551615ULL SIZE_MAX=18446744073709551615UL`),
		"float": constants(`FLT_MAX=3.402823466e+38F FLT_MIN=1.175494351e-38F FLT_EPSILON=1.192092896e-07F FLT_MANT_DIG=24
			DBL_MAX=1.7976931348623157e+308 DBL_MIN=2.2250738585072014e-308 DBL_EPSILON=2.2204460492503131e-16 DBL_MANT_DIG=53`),
		"limits": constants(`CHAR_BIT=8 SHRT_MAX=32767 SHRT_MIN=-32768 INT_MAX=2147483647 INT_MIN=-2147483647-1 UINT_MAX=4294967295U
			LONG_MAX=9223372036854775807L LLONG_MAX=9223372036854775807LL LLONG_MIN=-9223372036854775807LL-1 ULLONG_MAX=18446744073709551615ULL`),
		"math": mathematics + "\n}\n" + constants(`HUGE_VALF=INFINITY M_E=2.7182818284590452354 M_LOG2E=1.4426950408889634074
			M_LN2=0.69314718055994530942 M_PI=3.14159265358979323846 M_PI_2=1.57079632679489661923 M_1_PI=0.31830988618379067154
			M_2_PI=0.63661977236758134308 M_2_SQRTPI=1.12837916709551257390 M_SQRT2=1.41421356237309504880 M_SQRT1_2=0.70710678118654752440`),
		"stddef": "namespace std { using ::size_t; using ::ptrdiff_t; }\n",
		"stdio":  "", "stdlib": "", "string": "", "assert": "",
	}
	headers := map[string]string{}
	for name, text := range c {
		headers[name+".h"], headers["c"+name] = text, text
	}
	return headers
}

// withStandardHeaders returns a program's headers, and ours under the names that it does not use.
func withStandardHeaders(p Program) map[string]string {
	headers := standardHeaders()
	maps.Copy(headers, p.Headers)
	headers[preludeName] = prelude + integers
	// Source that was written for NVRTC may define the integers in its own way.
	own := regexp.MustCompile(`\bu?int64_t\s*;|\busing\s+u?int64_t\s*=`)
	texts := p.Source
	for _, header := range p.Headers {
		texts += header
	}
	if own.MatchString(texts) {
		headers[preludeName] = prelude
	}
	return headers
}
