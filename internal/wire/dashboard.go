package wire

import "allot.dev/allot/internal/model"

// SignInRequest asks for a code that signs the caller in to the dashboard.
type SignInRequest struct {
	For model.Duration `json:"for,omitempty" doc:"How long the session lasts. The default is 7d. A caller who came with a token shares that token instead."`
}

// SignIn is a code that works once. The link is the server's URL, then "/#sign-in=" and the code.
type SignIn struct {
	Code    string     `json:"code"`
	Expires model.Time `json:"expires"`
}
