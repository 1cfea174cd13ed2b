package shape

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFaultIsFoundInAnyPiece(t *testing.T) {
	schema, err := Load("result.json")
	if err != nil {
		t.Fatal(err)
	}
	const n = 3000
	var actions, entries []string
	for i := range n {
		actions = append(actions, fmt.Sprintf(`{"id":"a%d","resource":"k:a","status":"failed"}`, i))
		entries = append(entries, fmt.Sprintf(`"k:%020d":{}`, i))
	}
	good := `{"actions":[` + strings.Join(actions, ",") + `],"deployment":{"entries":{` + strings.Join(entries, ",") +
		`},"format":"nxd.deployment/v1","name":"prod"},"digest":"sha256-` + strings.Repeat("0", 64) + `","format":"nxd.result/v1","run":"r"}`
	if problems := schema.CheckText([]byte(good)); problems != nil {
		t.Fatal(problems)
	}
	for _, c := range []struct{ old, new, want string }{
		{`"a0"`, `0`, "actions[0].id: expected string"},
		{`"a1500"`, `0`, "actions[1500].id: expected string"},
		{`"a2999"`, `0`, "actions[2999].id: expected string"},
		{`2999":{}`, `2999":[]`, `2999": expected object`},
		{`"prod"`, `"a b"`, "deployment.name: "},
		{`,"name":"prod"`, ``, `deployment: lacks "name"`},
		{`"run":"r"`, `"run":"r","x":1`, "x: unknown field"},
	} {
		if problems := schema.CheckText([]byte(strings.Replace(good, c.old, c.new, 1))); len(problems) != 1 || !strings.Contains(problems[0].String(), c.want) {
			t.Errorf("with %s: got %v, want %s", c.new, problems, c.want)
		}
	}
}
