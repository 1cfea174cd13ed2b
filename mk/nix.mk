.PHONY: reference

reference:
	go test ./pkg/internal/nixeval -run TestOptionReference -update
