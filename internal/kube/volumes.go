package kube

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.dev/allot/internal/model"
)

// claimFacts is a PersistentVolumeClaim.
type claimFacts struct {
	// volume is empty until the claim is bound, and again while it is being deleted.
	volume    string
	exclusive bool
}

// volumeFacts is a PersistentVolume.
type volumeFacts struct {
	// local says that only some nodes can reach it.
	local bool
}

func readClaim(from *corev1.PersistentVolumeClaim) *claimFacts {
	claim := &claimFacts{exclusive: slices.Contains(from.Spec.AccessModes, corev1.ReadWriteOncePod)}
	if from.Status.Phase == corev1.ClaimBound && from.DeletionTimestamp == nil {
		claim.volume = from.Spec.VolumeName
	}
	return claim
}

func readVolume(from *corev1.PersistentVolume) *volumeFacts {
	zoned := []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}
	return &volumeFacts{local: from.Spec.NodeAffinity != nil || slices.ContainsFunc(zoned, func(key string) bool { return from.Labels[key] != "" })}
}

func (c *cluster) onClaim(ch change[claimFacts]) {
	assign(c.claims, ch.name, ch.live())
	c.touchClaimants(ch.name)
}

func (c *cluster) onVolume(ch change[volumeFacts]) {
	assign(c.volumes, ch.name.Name, ch.live())
	if c.opened == 0 {
		return // The first turn looks at every pod.
	}
	for name, claim := range c.claims {
		if claim.volume == ch.name.Name {
			c.touchClaimants(name)
		}
	}
}

func (c *cluster) touchClaimants(claim types.NamespacedName) {
	if c.opened == 0 {
		return
	}
	for p := range c.podsIn(claim.Namespace) {
		if p.demands != nil && slices.Contains(p.demands.claims, claim.Name) {
			c.touch(p)
		}
	}
}

// checkClaims lets through only the pods whose volumes exist and put no limit on the choice of node.
func (c *cluster) checkClaims(p *pod) *model.Reason {
	const advice = "use a bound volume that every node can mount"
	for _, name := range p.demands.claims {
		claim := c.claims[types.NamespacedName{Namespace: p.Namespace, Name: name}]
		switch {
		case claim == nil:
			return unsupported(fmt.Sprintf("its PersistentVolumeClaim %q does not exist", name), "create it")
		case c.volumes[claim.volume] == nil:
			return unsupported(fmt.Sprintf("its PersistentVolumeClaim %q is not bound, and Allot does not provision WaitForFirstConsumer claims", name), advice)
		case c.volumes[claim.volume].local:
			return unsupported(fmt.Sprintf("the volume of its claim %q is tied to some nodes, which Allot does not follow", name), advice)
		case claim.exclusive:
			return unsupported(fmt.Sprintf("its claim %q is ReadWriteOncePod, which Allot does not enforce", name), advice)
		}
	}
	return nil
}
