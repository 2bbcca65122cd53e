package wire

// Job is a run of messages from the front of one grain's mailbox. A grain has one job at a time.
type Job struct {
	Slot     int // the dispatcher's number for it, which the result repeats
	Table    uint32
	Key      string
	Messages string
	Single   bool   // run one turn at most
	More     bool   // other messages wait behind these
	Uncached bool   // another runner may write this grain too
	Retry    *Retry // nil unless a turn of the grain has failed
}

// Retry is what a runner must know of a grain's earlier failure. A turn's tag is the low half of its
// message's id.
type Retry struct {
	Tag      uint64
	Attempts int // failed so far by the turn with that tag

	// Verdict, if set, is the error with which a turn is to fail without being run. It is how a crash or
	// a hang is charged. It falls on the turn with VerdictTag, or on the first turn if that is zero.
	Verdict    string
	VerdictTag uint64
	Final      bool // the verdict makes a dead letter
}

const (
	jobSingle = 1 << iota
	jobMore
	jobUncached
	jobRetry
)

// AppendJob appends j.
func AppendJob(b []byte, j *Job) []byte {
	b = append(b, flag(j.Single, jobSingle)|flag(j.More, jobMore)|flag(j.Uncached, jobUncached)|flag(j.Retry != nil, jobRetry))
	b = AppendString(AppendUint(AppendUint(b, uint64(j.Slot)), uint64(j.Table)), j.Key)
	if r := j.Retry; r != nil {
		b = AppendUint(AppendFixed(b, r.Tag), uint64(r.Attempts))
		b = AppendBool(AppendFixed(AppendString(b, r.Verdict), r.VerdictTag), r.Final)
	}
	return AppendString(b, j.Messages)
}

// Job reads what AppendJob wrote.
func (r *Reader) Job(j *Job) {
	flags := r.Byte()
	j.Single, j.More, j.Uncached = flags&jobSingle != 0, flags&jobMore != 0, flags&jobUncached != 0
	j.Slot, j.Table, j.Key, j.Retry = r.Int(), r.Uint32(), r.Text(), nil
	if flags&jobRetry != 0 {
		j.Retry = &Retry{Tag: r.Fixed(), Attempts: r.Int(), Verdict: r.Text(), VerdictTag: r.Fixed(), Final: r.Bool()}
	}
	j.Messages = r.Text()
}

// Stop says why a job ended.
type Stop uint8

// The stops.
const (
	StopDone    Stop = iota // it ran out of messages, time or room
	StopFailed              // the next turn failed, and is to be retried
	StopForeign             // the next turn's action belongs to another runner
	StopHung                // a turn ignored its timeout, and the whole job is void
)

// Result is what came of a job.
type Result struct {
	Slot     int
	Consumed int // bytes of the job's messages that have taken effect
	Turns    int
	Effects  string

	// Unless Stop is StopDone, these describe the turn that it stopped at.
	Stop   Stop
	Action uint32
	Tag    uint64
	Error  string
}

// AppendResult appends res.
func AppendResult(b []byte, res *Result) []byte {
	b = AppendUint(AppendUint(AppendUint(b, uint64(res.Slot)), uint64(res.Consumed)), uint64(res.Turns))
	b = append(AppendString(b, res.Effects), byte(res.Stop))
	if res.Stop != StopDone {
		b = AppendString(AppendFixed(AppendUint(b, uint64(res.Action)), res.Tag), res.Error)
	}
	return b
}

// Result reads what AppendResult wrote.
func (r *Reader) Result(res *Result) {
	*res = Result{Slot: r.Int(), Consumed: r.Int(), Turns: r.Int(), Effects: r.Text(), Stop: Stop(r.Byte())}
	if res.Stop != StopDone {
		res.Action, res.Tag, res.Error = r.Uint32(), r.Fixed(), r.Text()
	}
}

// Effect is the byte that starts each of a result's effects. Its fields follow as listed.
type Effect uint8

// The effects.
const (
	EffectSend    Effect = iota // table, key, message
	EffectPublish               // topic, event
	EffectReply                 // receipt, outcome, value
	EffectDead                  // attempts, error, message
	EffectClear                 // first cell, end cell
	EffectCell                  // cell, value (absent to delete it)
	EffectHead                  // the head (empty to delete it)
	EffectWake                  // the old time, the new time
	EffectCount                 // name, the bits of a float to add
	EffectGauge                 // name, the bits of a float
	EffectRun                   // the job's turns so far, the action of those that follow
	EffectTook                  // the job's turns so far, the nanoseconds of the last attempt
	EffectFailure               // whether the last attempt was a rejection
)
