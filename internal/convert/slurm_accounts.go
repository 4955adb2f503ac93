package convert

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"allot.dev/allot/internal/model"
)

// parentShare is how a dump writes Fairshare=parent.
const parentShare = "2147483647"

type accountReader struct {
	*slurmReader
	tree *family
	// accounts and members hold the record and the users of each account's queue.
	accounts map[*queue]*record
	members  map[*queue][]*record
	// partitionLimits hold for every job.
	partitionLimits jobLimits
	limits          map[*record]jobLimits
}

// association is what an account or a user has from itself and all above it.
type association struct {
	limits jobLimits
	qos    []string
}

func (r *slurmReader) queuesFromAccounts(partitions []partition) {
	a := accountReader{r, newFamily(), map[*queue]*record{}, map[*queue][]*record{}, r.loosestPartition(partitions), map[*record]jobLimits{}}
	cluster := r.newRecord("cluster", "", slices.Concat(r.records["account"], r.records["user"])[0].at)
	if found := r.records["cluster"]; len(found) > 0 {
		cluster = found[0]
	}
	root := a.tree.queue("root", "root", cluster.at)
	a.accounts[root] = cluster
	for _, rec := range r.records["account"] {
		q := a.tree.queue(strings.ToLower(rec.name), rec.name, rec.at)
		if a.accounts[q] != nil {
			r.fail(rec.at, "account %q is declared twice; remove one", rec.name)
		}
		a.accounts[q] = rec
	}
	for _, rec := range slices.Concat(r.records["account"], r.records["user"]) {
		switch parent := a.tree.byName[rec.parent]; {
		case parent == nil:
			r.fail(rec.at, "its Parent, %q, is no account in these files; add that Account's line", rec.parent)
		case rec.kind == "user":
			a.members[parent] = append(a.members[parent], rec)
		default:
			a.tree.parents[a.tree.byName[strings.ToLower(rec.name)]] = parent
		}
	}
	if r.link(a.tree.queues, a.tree.parents); len(r.faults) > 0 {
		return
	}
	a.readAccount(root, association{})
	if root.Weight = nil; len(root.Max) == 0 && root.Budget == nil && len(root.children) > 0 {
		r.top.children = root.children
	}
	a.checkDefaultAccounts()
	if enforce := r.settings.get("AccountingStorageEnforce").text; len(r.settings.values) > 0 &&
		!slices.ContainsFunc(commaList(enforce), func(word string) bool { return equalsAny(word, "limits", "safe", "all") }) {
		r.warn(cluster.at, "Slurm does not enforce these limits, since AccountingStorageEnforce lacks limits; Allot will")
	}
	if !r.sharesFairly() {
		r.warn(cluster.at, "Slurm does not use these shares, since no PriorityWeightFairshare counts them; Allot will")
	}
}

// fairshare returns a record's weight, or nil if it is its parent's.
func fairshare(rec *record) *model.Weight {
	share := rec.get("Fairshare", "Share", "Shares")
	if equalsAny(share.text, "parent", parentShare) {
		return nil
	}
	return new(model.Weight(model.Value(share.count(), 1)) * model.One)
}

func (a *accountReader) limitsOf(rec *record) jobLimits {
	if _, known := a.limits[rec]; !known {
		a.limits[rec] = readLimits(rec)
	}
	return a.limits[rec]
}

func (a *accountReader) inherit(rec *record, above association) association {
	own := association{a.limitsOf(rec).or(above.limits), above.qos}
	list := rec.get("QOS", "QosLevel")
	for i, name := range commaList(strings.ToLower(list.text)) {
		bare := strings.TrimLeft(name, "+-")
		if i == 0 && bare == name {
			own.qos = nil
		}
		own.qos = slices.DeleteFunc(slices.Clone(own.qos), func(other string) bool { return other == bare })
		if name[0] != '-' {
			a.findQOS(list, bare)
			own.qos = append(own.qos, bare)
		}
	}
	if usual := rec.get("DefaultQOS"); usual.exists() {
		a.findQOS(usual, usual.text)
		own.qos = union(own.qos, []string{strings.ToLower(usual.text)})
	}
	return own
}

// effective returns the limits of a user's jobs. A QOS's replace the association's, and the user picks the QOS.
func (a *accountReader) effective(own association, rec *record) jobLimits {
	limits := own.limits
	for i, name := range own.qos {
		under := own.limits
		if qos := a.qos[name]; qos != nil {
			under = a.limitsOf(qos).or(under)
		}
		if i == 0 {
			limits = under
		} else if !reflect.DeepEqual(limits, under) {
			a.warn(rec.at, "a job has no QOS, so the loosest limits among %s hold", strings.Join(own.qos, ", "))
		}
		limits = limits.looser(under)
	}
	return limits.tighter(a.partitionLimits)
}

func (a *accountReader) readAccount(q *queue, above association) {
	rec := a.accounts[q]
	own := a.inherit(rec, above)
	a.readCaps(q, rec)
	q.Weight, q.why["name"] = fairshare(rec), rec.get("Description").text
	if q.why["name"] == q.Name {
		q.why["name"] = ""
	}
	for _, child := range q.children {
		a.readAccount(child, own)
	}
	users := a.userQueues(q, own)
	isRoot := a.tree.parents[q] == nil
	switch alike := areAlike(users); {
	case len(q.children) == 0 && alike:
		a.merge(q, users, own)
	case isRoot && alike && len(users) > 0:
		// The root is no queue, so its users need one that jobs of the account root can find.
		leaf := newQueue(q.Name, q.at)
		leaf.Weight = sumOfWeights(users)
		a.merge(leaf, users, own)
		q.children = append(q.children, leaf)
	case isRoot && len(users) > 0:
		holder := newQueue(q.Name, q.at)
		holder.Weight, holder.children = sumOfWeights(users), users
		q.children = append(q.children, holder)
	default:
		q.children = append(q.children, users...)
	}
	if q.Weight == nil && !isRoot {
		if q.Weight = sumOfWeights(users); len(q.children) > 0 {
			q.Weight = sumOfWeights(q.children)
		}
		a.warn(rec.at, "account %q: Fairshare=parent becomes a weight of %s, the sum of its members'", q.Name, q.Weight)
	}
}

func sumOfWeights(queues []*queue) *model.Weight {
	var sum model.Weight
	for _, q := range queues {
		sum += model.Value(q.Weight, model.One)
	}
	return &sum
}

// userQueues returns a leaf for each user of an account.
func (a *accountReader) userQueues(account *queue, above association) (users []*queue) {
	seen := map[string]bool{}
	members := slices.Clone(a.members[account])
	// A user may have a line for each partition. The one for all partitions, if any, speaks for them.
	slices.SortStableFunc(members, func(x, y *record) int {
		return cmp.Compare(min(len(x.values["partition"].text), 1), min(len(y.values["partition"].text), 1))
	})
	for _, rec := range members {
		if rec.get("DefaultAccount"); seen[rec.name] {
			a.warn(rec.at, "a user's second line in one account is not carried over")
			clear(rec.values)
			continue
		}
		seen[rec.name] = true
		q := newQueue(rec.name, rec.at)
		if a.tree.byName[strings.ToLower(rec.name)] != nil {
			q.Name = "user-" + rec.name // Jobs find an account by its name.
		}
		q.Users, q.Weight = []model.User{model.User(rec.name)}, fairshare(rec)
		a.effective(a.inherit(rec, above), rec).apply(q)
		a.readCaps(q, rec)
		a.applyDefaults(q, a.settings)
		if a.order() == model.OrderStrict {
			q.Order = model.OrderStrict
		}
		for _, name := range commaList(strings.ToLower(rec.get("Coordinator").text)) {
			if coordinated := a.tree.byName[name]; coordinated != nil {
				coordinated.Admins = union(coordinated.Admins, q.Users)
			}
		}
		users = append(users, q)
	}
	return users
}

// areAlike reports whether users can share a leaf: they have the same share and limits, and no cap of their own.
func areAlike(users []*queue) bool {
	return !slices.ContainsFunc(users, func(q *queue) bool {
		settings := q.QueueSettings
		settings.Users = users[0].Users
		return len(q.Max) > 0 || q.Budget != nil || !reflect.DeepEqual(settings, users[0].QueueSettings)
	})
}

// merge makes q the one leaf of users who are alike. With none, nobody may submit.
func (a *accountReader) merge(q *queue, users []*queue, own association) {
	settings := newQueue("", q.at)
	if len(users) > 0 {
		settings = users[0]
	} else {
		a.effective(own, a.accounts[q]).apply(settings)
	}
	merged := settings.QueueSettings
	if len(users) > 1 && settings.Weight != nil {
		merged.Order = a.order()
	}
	merged.Max, merged.Budget, merged.Weight, merged.Users = q.Max, q.Budget, q.Weight, []model.User{}
	for _, user := range users {
		merged.Users = append(merged.Users, user.Users...)
	}
	q.QueueSettings = merged
}

// checkDefaultAccounts compares each user's with where Allot sends a job that names no queue: the first that lists them.
func (a *accountReader) checkDefaultAccounts() {
	first := map[model.User]string{}
	var visit func(q *queue, account string)
	visit = func(q *queue, account string) {
		if a.accounts[q] != nil {
			account = q.Name
		}
		for _, user := range q.Users {
			first[user] = cmp.Or(first[user], account)
		}
		for _, child := range q.children {
			visit(child, account)
		}
	}
	visit(&a.top, "root")
	for _, rec := range a.records["user"] {
		if usual := rec.get("DefaultAccount"); usual.exists() && !strings.EqualFold(usual.text, first[model.User(rec.name)]) {
			usual.warn("is not carried over: a job that names no queue goes to the first that lists its user")
		}
	}
}
