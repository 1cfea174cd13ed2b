# Describes each directory under $1 as pairs of a word and a value, each ending
# in a NUL. Further arguments are the VMX files of running VMs.
say() { printf '%s\000%s\000' "$1" "$2"; }
show() { printf '%s\000' "$1"; LC_ALL=C tr -d '\000' <"$2"; printf '\000'; }

cd "$1"
shift
ls >/dev/null # a directory that cannot be listed is not an empty one
for dir in "$(pwd -P)"/*; do
	[ -e "$dir" ] || [ -L "$dir" ] || continue
	if [ -d "$dir" ] && held=$(ls -A "$dir" 2>/dev/null); then
		# This much is left by a run that was killed around the mark's writing.
		case $held in '' | nxd.json.new) continue ;; esac
	fi
	say directory "$dir"
	[ ! -e "$dir/nxd.json" ] || show record "$dir/nxd.json"
	for file in "$dir"/*.vmx; do
		[ -f "$file" ] || continue
		[ -r "$file" ] || [ -e "$dir/nxd.json" ] || continue
		say file "${file##*/}"
		show vmx "$file"
		for running; do
			if [ "$running" -ef "$file" ]; then say running ""; fi
		done
		[ ! -r "${file%x}sd" ] || show snapshots "${file%x}sd"
	done
	for file in "$dir"/nxd-*.iso; do
		[ ! -f "$file" ] || say iso "${file##*/}"
	done
done
