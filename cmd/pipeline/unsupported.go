//go:build !linux || !(amd64 || arm64)

package main

import _ "embed"

// A missing file stops the build before anything is compiled, so its name is the only error.
//
//go:embed "Skyledger builds only for Linux, on amd64 or arm64"
var _ string
