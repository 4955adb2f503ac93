package client

import (
	"context"
	"net/http"

	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/wire"
)

// Figures returns the figures of a period.
func (c *Client) Figures(ctx context.Context, q wire.UsageQuery) (*report.Usage, error) {
	return call[report.Usage](ctx, c, http.MethodGet, "/v1/usage"+queryOf(q), nil)
}

// Series returns figures over time.
func (c *Client) Series(ctx context.Context, q wire.SeriesQuery) (*report.Series, error) {
	return call[report.Series](ctx, c, http.MethodGet, "/v1/usage/series"+queryOf(q), nil)
}

// Plan says what a configuration file would do. It changes nothing.
func (c *Client) Plan(ctx context.Context, file []byte, q wire.PlanQuery) (*wire.Plan, error) {
	return call[wire.Plan](ctx, c, http.MethodPost, "/v1/plan"+queryOf(q), file)
}
