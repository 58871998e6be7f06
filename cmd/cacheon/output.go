package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cacheon-go/cacheon/internal/outfile"
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/manifest"
	"github.com/spf13/cobra"
)

// An output is a file that a command writes if a flag names one.
type output struct{ outfile.File }

// register adds --force. The command binds a flag of its own to Path.
func (o *output) register(cmd *cobra.Command, kind outfile.Kind) {
	o.Kind = kind
	cmd.Flags().BoolVar(&o.Force, "force", false, "replace the output file even if it is not "+kind.Name)
}

// check refuses the file before the work starts, given the operands that the work reads.
func (o *output) check(inputs ...string) error {
	if o.Inputs = inputs; o.Path == "" {
		return nil
	}
	err := o.Check()
	if errors.Is(err, outfile.ErrExists) {
		return fmt.Errorf("%w; name another file, or replace it with --force", err)
	}
	return err
}

func packageKind() outfile.Kind {
	return outfile.Kind{Name: "a bundle's package", Is: func(r io.Reader) bool {
		tree, err := manifest.ReadPackage(r)
		_, ok := tree.File("manifest.toml")
		return ok || errors.Is(err, manifest.ErrSealed)
	}}
}

func pageKind() outfile.Kind { return markupKind("an HTML page", "html") }
func plotKind() outfile.Kind { return markupKind("an SVG image", "svg") }

// markupKind recognises an HTML or SVG file by its document type, or else by its first
// element.
func markupKind(name, root string) outfile.Kind {
	return outfile.Kind{Name: name, Is: func(r io.Reader) bool {
		d := xml.NewDecoder(io.LimitReader(r, 64<<10))
		for d.Strict = false; ; {
			switch token, _ := d.RawToken(); t := token.(type) {
			case nil:
				return false
			case xml.CharData:
				if strings.TrimSpace(plain.Decode(string(t))) != "" {
					return false
				}
			case xml.Directive:
				return strings.HasPrefix(strings.ToLower(string(t)), "doctype "+root)
			case xml.StartElement:
				return strings.EqualFold(t.Name.Local, root)
			}
		}
	}}
}
