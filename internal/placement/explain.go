package placement

import "allot.dev/allot/internal/model"

// Possible is nil if the request could fit the empty cluster.
func (c *Cluster) Possible(r *Request) *model.Reason {
	if c.Fits(r, ideal) {
		return nil
	}
	return &model.Reason{Kind: model.ReasonTooLarge, Permanent: true, Message: "it would not fit even on the empty cluster"}
}

// Explain says why a request does not fit in a view.
func (c *Cluster) Explain(r *Request, view Books) *model.Reason {
	return &model.Reason{Kind: model.ReasonNoRoom, Message: "no node has room"}
}

// Stranded returns the node's free GPU that none of the waiting shapes can use, by cause.
func (c *Cluster) Stranded(n *Node, waiting []*Shape) []model.Stranded { return nil }
