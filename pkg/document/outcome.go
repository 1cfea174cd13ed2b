package document

// Approval is one person's signed consent to one plan.
type Approval struct {
	Format    string `json:"format"`
	Digest    string `json:"digest"`
	Principal string `json:"principal"`
	Risk      Risk   `json:"risk"`
	// Expires is RFC 3339 in UTC.
	Expires string `json:"expires"`
	// Signature is an armoured sshsig over the canonical JSON of the other fields.
	Signature string `json:"signature,omitempty"`
}

// Result is what one run of a plan did.
type Result struct {
	Format     string     `json:"format"`
	Run        string     `json:"run"`
	Digest     string     `json:"digest"`
	Deployment Deployment `json:"deployment"`
	Actions    []Outcome  `json:"actions"`
	Intent     Intent     `json:"intent,omitzero"`
}

// Outcome is how one action ended.
type Outcome struct {
	ID       string `json:"id"`
	Resource string `json:"resource"`
	Status   Status `json:"status"`
	// AlreadyDone marks a success that an earlier run of the same plan achieved.
	AlreadyDone bool   `json:"alreadyDone,omitempty"`
	Error       string `json:"error,omitempty"`
	// Code is the refusal's code, when a safety rule stopped the action.
	Code string `json:"code,omitempty"`
	// WaitedOn is the failed action that left this one unexecuted.
	WaitedOn string `json:"waitedOn,omitempty"`
}

// Status is the state of an action in a result, or of an entry in a report.
type Status string

// The states of an action.
const (
	Succeeded  Status = "succeeded"
	Failed     Status = "failed"
	Unexecuted Status = "unexecuted"
)

// The states of an entry.
const (
	OK          Status = "ok"
	Drifted     Status = "drifted"
	Missing     Status = "missing"
	Unreachable Status = "unreachable"
)

// Report compares a deployment with its targets, entry by entry.
type Report struct {
	Format  string             `json:"format"`
	Name    string             `json:"name"`
	Entries map[string]Finding `json:"entries"`
	Scope   *Scope             `json:"scope,omitempty"`
}

// Finding is the state of one entry.
type Finding struct {
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
}
