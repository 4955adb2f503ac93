// Package web holds the two pages: a server's dashboard, and the report of a simulation.
//
// Both are drawn by the modules in assets/shared, which a browser runs as they are written.
// Neither computes a figure or loads anything from elsewhere, and text never enters either as markup.
package web

import (
	"embed"
	"io/fs"
)

//go:embed assets
var embedded embed.FS

var assets, _ = fs.Sub(embedded, "assets") // It fails only for a malformed name.

// commonPolicy forbids all that a page does not allow for itself. Trusted types, with no way to make one,
// have the browser refuse any string that would be parsed as markup.
const commonPolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
