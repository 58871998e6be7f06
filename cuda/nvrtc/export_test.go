package nvrtc

import (
	"fmt"
	"strings"
)

var ParseLog = compileError

// HeaderCheck returns C that compiles only if nvrtc.h agrees with this package.
func HeaderCheck() string {
	c := "#include <nvrtc.h>\n"
	for name, args := range functions() {
		c += fmt.Sprintf("_Static_assert(sizeof %s(%s) == 4, %[1]q);\n", name, strings.Repeat(",0", args)[1:])
	}
	for name, s := range map[string]status{
		"OUT_OF_MEMORY": statusOutOfMemory, "INVALID_OPTION": statusInvalidOption, "COMPILATION": statusCompilation, "BUILTIN_OPERATION_FAILURE": statusBuiltins,
	} {
		c += fmt.Sprintf("_Static_assert(NVRTC_ERROR_%s == %d, %[1]q);\n", name, int32(s))
	}
	return c
}
