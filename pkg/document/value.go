package document

import "encoding/json"

// Secret refers to a secret value: either a key in a SOPS file, or another
// entry's output.
type Secret struct {
	File string `json:"file,omitempty"`
	// Key is a path with "/" between levels. It is empty for a whole binary file.
	Key string `json:"key,omitempty"`
	// Fingerprint is a digest of the value's ciphertext, added by sealing.
	Fingerprint string `json:"fingerprint,omitempty"`

	From   string `json:"from,omitempty"`
	Output string `json:"output,omitempty"`
}

// Value is a string field that may instead be another entry's output.
type Value struct {
	Literal string
	From    string
	Output  string
}

type outputReference struct {
	From   string `json:"from"`
	Output string `json:"output"`
}

// MarshalJSON writes a string, or {"from", "output"}.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.From != "" {
		return json.Marshal(outputReference{v.From, v.Output})
	}
	return json.Marshal(v.Literal)
}

// UnmarshalJSON reads either form.
func (v *Value) UnmarshalJSON(raw []byte) error {
	*v = Value{}
	if len(raw) == 0 || raw[0] != '{' {
		return json.Unmarshal(raw, &v.Literal)
	}
	var ref outputReference
	err := json.Unmarshal(raw, &ref)
	v.From, v.Output = ref.From, ref.Output
	return err
}

// Output is a value that a resource offers to others once it exists.
type Output struct {
	Value string `json:"value,omitempty"`
	// Secret says where a secret output was saved, with its ciphertext's fingerprint.
	Secret *Secret `json:"secret,omitempty"`
}

// Outputs holds the known outputs by entry id, then by name.
type Outputs map[string]map[string]Output

// Resolve gives a value's text, or false while its output is not known.
func (o Outputs) Resolve(v Value) (string, bool) {
	if v.From == "" {
		return v.Literal, true
	}
	out, ok := o[v.From][v.Output]
	return out.Value, ok && out.Secret == nil
}
