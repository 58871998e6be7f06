package compile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"strings"
)

// A cubin is what a CUBIN says of its kernels.
type cubin struct {
	capability int // 90 for sm90
	functions  []function
}

// A function is one kernel of a CUBIN. Its sizes are in bytes.
type function struct {
	name                     string
	registers, local, shared int
	// threads is the size of block that the kernel requires or is bounded to, or 0.
	threads int
	// parameters holds the width of each, by its ordinal. It is empty if they take more than 4 KiB in all.
	parameters map[int]int
}

// Attributes in the sections .nv.info and .nv.info.KERNEL, by NVIDIA's names for them.
const (
	attrMaxThreads   = 0x05
	attrReqNTID      = 0x10
	attrMinStackSize = 0x12
	attrKParamInfo   = 0x17
	attrRegCount     = 0x2f
)

var errCUBIN = errors.New("it is not a whole CUBIN")

// readCUBIN reads the file by hand, since package elf is not meant for a stranger's files.
func readCUBIN(data []byte) (*cubin, error) {
	le := binary.LittleEndian
	var head elf.Header64
	if _, err := binary.Decode(data, le, &head); err != nil || !bytes.HasPrefix(data, []byte(elf.ELFMAG)) || head.Machine != uint16(elf.EM_CUDA) {
		return nil, errCUBIN
	}
	sections := make([]elf.Section64, head.Shnum)
	if _, err := binary.Decode(data[min(head.Shoff, uint64(len(data))):], le, sections); err != nil || head.Shstrndx >= head.Shnum {
		return nil, errCUBIN
	}
	content := func(s elf.Section64) []byte {
		rest := data[min(s.Off, uint64(len(data))):]
		return rest[:min(s.Size, uint64(len(rest)))]
	}
	text := func(table elf.Section64, at uint32) string {
		const longest = 1 << 14
		rest := content(table)
		rest = rest[min(uint64(at), uint64(len(rest))):]
		name, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte{0})
		return string(name)
	}
	named := map[string]elf.Section64{}
	for _, s := range sections {
		if name := text(sections[head.Shstrndx], s.Name); strings.HasPrefix(name, ".nv.") || name == ".symtab" {
			named[name] = s
		}
	}
	table := named[".symtab"]
	symbols := make([]elf.Sym64, len(content(table))/elf.Sym64Size)
	if _, err := binary.Decode(content(table), le, symbols); err != nil || table.Link >= uint32(head.Shnum) {
		return nil, errCUBIN
	}

	c := &cubin{capability: int(head.Flags & 0xff)}
	if head.Ident[elf.EI_ABIVERSION] >= 8 {
		c.capability = int(head.Flags >> 8 & 0xff)
	}
	figures := map[[2]uint32]int{} // by attribute and symbol
	eachAttribute(content(named[".nv.info"]), func(attribute byte, value []byte) {
		if len(value) == 8 {
			figures[[2]uint32{uint32(attribute), le.Uint32(value)}] = max(0, int(int32(le.Uint32(value[4:]))))
		}
	})
	for i, symbol := range symbols {
		const entryPoint = 0x10
		if elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || symbol.Other&entryPoint == 0 {
			continue
		}
		if len(c.functions) > len(sections) { // each kernel has sections of its own
			return nil, errCUBIN
		}
		f := function{name: text(sections[table.Link], symbol.Name), parameters: map[int]int{}}
		f.registers, f.local = figures[[2]uint32{attrRegCount, uint32(i)}], figures[[2]uint32{attrMinStackSize, uint32(i)}]
		// From sm90 on, this section begins with what the driver reserves.
		if f.shared = int(min(named[".nv.shared."+f.name].Size, 1<<30)); c.capability >= 90 {
			f.shared = max(0, f.shared-reservedShared)
		}
		own := content(named[".nv.info."+f.name])
		eachAttribute(own[:min(len(own), 1<<16)], func(attribute byte, value []byte) {
			if (attribute == attrMaxThreads || attribute == attrReqNTID) && len(value) == 12 {
				f.threads = int(min(le.Uint32(value)*le.Uint32(value[4:])*le.Uint32(value[8:]), 1<<20))
			} else if attribute == attrKParamInfo && len(value) == 12 {
				f.parameters[int(le.Uint16(value[4:]))] = int(le.Uint32(value[8:]) >> 18)
			}
		})
		c.functions = append(c.functions, f)
	}
	return c, nil
}

// eachAttribute visits the records that carry data. A record is a format, an attribute,
// and two bytes that hold its value or, in format 4, the length of the data after them.
func eachAttribute(section []byte, visit func(attribute byte, value []byte)) {
	for len(section) >= 4 {
		end := 4
		if section[0] == 4 {
			end = min(end+int(binary.LittleEndian.Uint16(section[2:])), len(section))
			visit(section[1], section[4:end])
		}
		section = section[end:]
	}
}
