package engine

import (
	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/upgrade"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// ops is all that one node's engine asks of another's. The names are part of the protocol between releases.
type ops struct {
	append    op[appendPart, appendedPart]
	submit    op[*grain.Request, grain.Reply]
	readGrain op[grainRead, grainPage]
	scan      op[scanPart, EntryPage]
	watch     *peer.Stream[addressed[watchPart], ChangePage]

	seek     op[seekPart, span]
	fetch    op[fetchPart, topic.Page]
	awaitEnd op[fetchPart, uint64]
	consumer op[consumerPart, string]

	status      op[statusPart, shardStatus]
	activity    *peer.Method[uint32, Activity]
	setAside    op[grainRead, none]
	retryNow    op[grainRead, none]
	deadLetters op[deadPart, []grain.DeadLetter]
	resolveDead op[resolvePart, int]

	pull op[grain.Pull, grain.Pulled]
	page op[wire.Read, []byte]

	deploy  *peer.Method[deployRequest, none]
	prepare *peer.Stream[preparation, none]
	catchUp *peer.Method[uint64, none]
	reach   op[gateWait, upgrade.Cursors]
	inspect op[upgrade.Inspection, upgrade.Holdings]
}

func (e *Engine) defineOps() {
	mesh := e.node.Mesh
	e.ops = ops{
		append:    define(e, "append", (*leader).append),
		submit:    define(e, "submit", (*leader).submit),
		readGrain: define(e, "read-grain", (*leader).readGrain),
		scan:      define(e, "scan", (*leader).scan),
		watch:     peer.NewStream(mesh, "watch", e.serveWatch),

		seek:     define(e, "seek", (*leader).seek),
		fetch:    define(e, "fetch", (*leader).fetch),
		awaitEnd: define(e, "await-end", (*leader).awaitEnd),
		consumer: define(e, "consumer", (*leader).consumer),

		status:      define(e, "status", (*leader).status),
		activity:    peer.NewMethod(mesh, "activity", e.OwnActivity),
		setAside:    define(e, "set-aside", (*leader).setAside),
		retryNow:    define(e, "retry-now", (*leader).retryNow),
		deadLetters: define(e, "dead-letters", (*leader).deadLetters),
		resolveDead: define(e, "resolve-dead", (*leader).resolveDead),

		pull: define(e, "pull", (*leader).pull),
		page: define(e, "page", (*leader).page),

		deploy:  peer.NewMethod(mesh, "deploy", e.serveDeploy),
		prepare: peer.NewStream(mesh, "prepare", e.servePrepare),
		catchUp: peer.NewMethod(mesh, "catch-up", e.serveCatchUp),
		reach:   define(e, "reach", (*leader).reach),
		inspect: define(e, "inspect", (*leader).inspect),
	}
}
