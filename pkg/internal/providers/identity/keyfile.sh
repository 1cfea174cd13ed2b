# Reads or replaces an authorized_keys file.
#
#   read FILE            print its checksum ("none" if it is missing), then its text
#   write FILE SUM SIZE  replace it with SIZE bytes from stdin, if its checksum is SUM
set -eu
file=$2
if [ -L "$file" ]; then file=$(readlink -f -- "$file"); fi
dir=${file%/*}

text= sum=none
if [ -e "$file" ]; then
	[ -f "$file" ] || { echo "$file is not a file" >&2; exit 1; }
	text=$(cat -- "$file" && echo .)
	text=${text%.}
	sum=$(printf %s "$text" | cksum)
else
	# A directory that cannot be searched must not pass for a missing file.
	above=$dir
	while [ ! -e "$above/" ]; do above=${above%/*}; done
	[ -x "$above/" ] || { echo "cannot look into $above" >&2; exit 1; }
fi
if [ "$1" = read ]; then
	printf '%s\n%s' "$sum" "$text"
	exit
fi

[ "$sum" = "$3" ] || { echo "$file changed while nxd was editing it" >&2; exit 1; }
# sshd reads the file as its user, so one outside a home must be readable by all.
case $dir in
*/.ssh) umask 077 ;;
*) umask 022 ;;
esac
mkdir -p -- "$dir"
new=$file.nxd-$$
trap 'rm -f -- "$new"' EXIT
if [ -e "$file" ]; then
	cp -p -- "$file" "$new"
	[ -w "$new" ] || { chmod u+w "$new"; locked=1; }
fi
cat >"$new"
[ -z "${locked-}" ] || chmod u-w "$new"
[ $(($(wc -c <"$new"))) = "$4" ] || { echo "the new text did not arrive whole" >&2; exit 1; }
sync -- "$new" 2>/dev/null || sync
mv -f -- "$new" "$file"
sync -- "$dir" 2>/dev/null || sync
