#!/usr/bin/env bash
# Installs what engine=sc2 needs. Run with --help for the options.
#
# Everything is downloaded and unpacked beside the game's folder and only then moved into it, so
# an interrupted run leaves no half-installed game, and the next one resumes its downloads.
set -euo pipefail

readonly GAME_BUILD=Base75689 # version 4.10
readonly SMAC_COMMIT=d6aab33f76abc3849c50463a8592a84f59a5ef84
readonly SMACV2_COMMIT=577ab5a2cff2391f8df582da5731ea9cd6adf3c6
readonly ODIS_COMMIT=5f943fa7f99febf174607ffcac4070fa26f475ad # holds SMAC's maps and its own
readonly PINS=(pysc2==4.0.0 s2clientprotocol==5.0.17.98310.0 protobuf==3.20.3)
readonly LICENCE_URL=https://blzdistsc2-a.akamaihd.net/AI_AND_MACHINE_LEARNING_LICENSE.html
readonly LICENCE_PASSWORD=iagreetotheeula
readonly GAME_URL=${SC2_GAME_URL:-https://blzdistsc2-a.akamaihd.net/Linux/SC2.4.10.zip}
readonly MAPS_URL=${SC2_MAPS_URL:-https://github.com/LAMDA-RL/ODIS/archive/$ODIS_COMMIT.zip}
readonly SMAC_URL=${SC2_SMAC_URL:-https://github.com/oxwhirl/smac/archive/$SMAC_COMMIT.zip}
readonly SMACV2_URL=${SC2_SMACV2_URL:-https://github.com/oxwhirl/smacv2/archive/$SMACV2_COMMIT.zip}
readonly SMACV2_MAP=32x32_flat.SC2Map
readonly MAP_LIST=.installed-$ODIS_COMMIT

usage() {
    cat <<EOF
Usage: bash install_sc2.sh [--accept-licence] [--path FOLDER] [--python PROGRAM] [--replace-smac] [--smacv2]

Installs StarCraft II 4.10, the maps of SMAC and ODIS, pysc2 and SMAC.
Whatever is already there and works is kept, so it is safe to run again.

  --accept-licence  accept Blizzard's licence without being asked:
                    $LICENCE_URL
  --path FOLDER     the game's folder (default: \$SC2PATH, or ~/StarCraftII)
  --python PROGRAM  the Python that runs sd-cql (default: the active environment's,
                    else .venv beside this script, else python3)
  --replace-smac    install the original SMAC in place of any that is there
  --smacv2          add SMACv2 and its map

SC2_GAME_URL, SC2_MAPS_URL, SC2_SMAC_URL and SC2_SMACV2_URL replace the download addresses;
file:// addresses work on a machine without a network.
EOF
}

fail() {
    echo "install_sc2.sh: $*" >&2
    exit 1
}

default_python() {
    local environment=${VIRTUAL_ENV:-${CONDA_PREFIX:-}}
    # Conda's base is active in every shell, which is no sign that the user chose it.
    if [[ -z ${VIRTUAL_ENV:-} && ${CONDA_DEFAULT_ENV:-} == base ]]; then environment=; fi
    environment=${environment:-$(dirname "${BASH_SOURCE[0]}")/.venv}
    if [[ -x $environment/bin/python ]]; then echo "$environment/bin/python"; else echo python3; fi
}

read_options() {
    accepted=no
    replace_smac=no
    smacv2=no
    game=${SC2PATH:-$default_game}
    python=$(default_python)
    while (($#)); do
        case $1 in
        --accept-licence | --accept-license) accepted=yes ;;
        --smacv2) smacv2=yes ;;
        --replace-smac) replace_smac=yes ;;
        --path=* | --python=*) set -- "$1" "${1%%=*}" "${1#*=}" "${@:2}" ;;
        --path | --python)
            [[ -n ${2:-} ]] || fail "$1 needs a value; see --help"
            if [[ $1 == --path ]]; then game=$2; else python=$2; fi
            shift
            ;;
        -h | --help) usage && exit ;;
        *) fail "unknown option '$1'; see --help" ;;
        esac
        shift
    done
    game=${game/#\~/$HOME}
    python=${python/#\~/$HOME}
    [[ $game == /* ]] || game=$PWD/$game
    if [[ -d $game ]]; then game=$(cd "$game" && pwd -P); else game=${game%/}; fi
}

# Prints "installed", "missing", "broken", "unrelated" (another package called smac), or for a SMAC
# that is the user's own or has been edited, "own" or "own-broken".
python_packages() {
    "$python" - "$SMAC_COMMIT" "${PINS[@]}" <<'EOF'
import base64, hashlib, importlib, os, sys
from importlib import metadata, util

sys.path = [folder for folder in sys.path if folder]  # a smac/ here is not an installation
spec = util.find_spec("smac")
if spec is None or spec.origin is None:
    print("missing")
elif not os.path.isdir(os.path.join(os.path.dirname(spec.origin), "env", "starcraft2")):
    print("unrelated")
else:
    try:
        os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
        sys.stdout = sys.stderr  # pygame greets on import
        importlib.import_module("smac.env")
        loads = True
    except Exception:
        loads = False
    sys.stdout = sys.__stdout__

    def is_edited(file):
        if not (file.hash and file.suffix == ".py" and file.locate().is_file()):
            return False
        digest = hashlib.new(file.hash.mode, file.read_binary()).digest()
        return base64.urlsafe_b64encode(digest).decode().rstrip("=") != file.hash.value

    ours = pinned = False
    try:
        package = metadata.distribution("smac")
        ours = sys.argv[1] in (package.read_text("direct_url.json") or "")
        ours = ours and not any(map(is_edited, package.files or ()))
        pinned = all(metadata.version(p.split("==")[0]) == p.split("==")[1] for p in sys.argv[2:])
    except metadata.PackageNotFoundError:
        pass
    if ours:
        print("broken" if not loads else "installed" if pinned else "missing")
    else:
        print("own" if loads else "own-broken")
EOF
}

has_game() {
    local executable
    for executable in "$game"/Versions/Base*/{SC2_x64,SC2.app}; do
        [[ ! -e $executable ]] || return 0
    done
    return 1
}

has_maps() {
    local name
    [[ -s $game/Maps/SMAC_Maps/$MAP_LIST ]] || return 1
    while read -r name; do
        [[ -s $game/Maps/SMAC_Maps/$name ]] || return 1
    done <"$game/Maps/SMAC_Maps/$MAP_LIST"
}

ask_for_licence() {
    local answer=
    echo "StarCraft II comes under Blizzard's AI and Machine Learning License:"
    echo "  $LICENCE_URL"
    [[ $accepted == no ]] || return 0
    printf 'Do you accept it? [yes/no] '
    read -r answer || echo
    [[ $answer =~ ^[[:space:]]*[Yy]([Ee][Ss])?[[:space:]]*$ ]] ||
        fail "the licence was not accepted, so nothing was installed; answer yes or pass --accept-licence"
}

# download URL FILE
download() {
    local status=0 options=(--fail --location --progress-bar --retry 3 --output "$2.part")
    [[ ! -f $2 ]] || return 0
    echo "Downloading $1"
    curl "${options[@]}" --continue-at - --url "$1" || status=$?
    if ((status == 33 || status == 36)); then # this server cannot resume
        rm -f "$2.part"
        status=0
        curl "${options[@]}" --url "$1" || status=$?
    fi
    ((status == 0)) || fail "could not download $1; run this script again to resume"
    mv "$2.part" "$2"
}

# Only a damaged archive is deleted: a full disk must not cost the download.
check_archive() {
    unzip -tqq -P "$LICENCE_PASSWORD" "$1" >/dev/null 2>&1 && return
    rm -f "$1"
    fail "$(basename "$1") was damaged and has been deleted; run this script again"
}

# unpack ARCHIVE FOLDER [PATTERN]
unpack() {
    mkdir -p "$2"
    unzip -qo -P "$LICENCE_PASSWORD" "$1" "${@:3}" -d "$2" </dev/null && return
    check_archive "$1"
    fail "could not unpack $1; check its contents and the free space, then run this script again"
}

unpack_game() {
    local executable=$staging/game/StarCraftII/Versions/$GAME_BUILD/SC2_x64
    download "$GAME_URL" "$work/SC2.4.10.zip"
    echo "Unpacking the game"
    unpack "$work/SC2.4.10.zip" "$staging/game"
    if [[ ! -f $executable ]]; then
        rm -f "$work/SC2.4.10.zip"
        fail "$GAME_URL is not StarCraft II 4.10 for Linux: it has no $GAME_BUILD/SC2_x64"
    fi
    chmod +x "$executable"
}

# add_maps GAME_FOLDER: a map that is already there stays as it is.
add_maps() {
    local map name folder=$1/Maps/SMAC_Maps
    mkdir -p "$folder" 2>/dev/null || fail "cannot create $folder; ask its owner to run this script"
    for map in "$staging"/maps/*/smac_patch/SMAC_Maps/*.SC2Map; do
        name=$(basename "$map")
        echo "$name" >>"$staging/$MAP_LIST"
        if [[ ! -s $folder/$name ]]; then
            cp "$map" "$folder/.draft" || fail "cannot add $name to $folder; make it writable"
            mv "$folder/.draft" "$folder/$name"
        fi
    done
    # The list only spares the next run a download, so a read-only game can do without it.
    mv -f "$staging/$MAP_LIST" "$folder/$MAP_LIST" 2>/dev/null || true
}

open_work_folder() {
    if has_game; then # what is left to fetch is small, and the game may be someone else's
        work=$(mktemp -d)
        staging=$work/staging
        trap 'rm -rf "$work"' EXIT
        return
    fi
    work=$game.download
    staging=$work/staging
    mkdir -p "$work" 2>/dev/null || fail "cannot write to $work; choose another folder with --path"
    if command -v flock >/dev/null; then
        local status=0
        exec 9>"$work/lock"
        flock --nonblock 9 || status=$? # any other failure: this file system has no locks
        ((status != 1)) || fail "another install_sc2.sh is at work in $work; wait for it to finish"
    fi
    rm -rf "$staging"
    trap 'rm -rf "$staging"' EXIT
}

install_what_is_missing() {
    local smac_archive maps_archive
    open_work_folder
    smac_archive=$work/smac-$SMAC_COMMIT.zip
    maps_archive=$work/maps-$ODIS_COMMIT.zip
    if [[ $packages != installed ]]; then
        download "$SMAC_URL" "$smac_archive"
        check_archive "$smac_archive"
    fi
    if ! has_maps; then
        download "$MAPS_URL" "$maps_archive"
        unpack "$maps_archive" "$staging/maps" '*/smac_patch/SMAC_Maps/*.SC2Map'
    fi
    has_game || unpack_game
    # The game goes in last: once its folder exists, engine=auto relies on it.
    if [[ $packages != installed ]]; then
        local advice="pip failed for $python; the downloads are kept, so fix that and run this script again"
        [[ $packages != broken ]] ||
            "$python" -m pip install --force-reinstall --no-deps "${PINS[@]}" "$smac_archive" || fail "$advice"
        "$python" -m pip install "${PINS[@]}" "$smac_archive" || fail "$advice"
    fi
    if ! has_game; then
        add_maps "$staging/game/StarCraftII"
        [[ ! -d $game ]] || rmdir "$game"
        mv "$staging/game/StarCraftII" "$game"
    elif ! has_maps; then
        add_maps "$game"
    fi
    rm -rf "$staging"
    rm -f "$work"/{SC2.4.10.zip,lock} "$smac_archive" "$maps_archive"
    rmdir "$work" 2>/dev/null || true
}

# Needs the game and pysc2 in place. What is there already is kept.
add_smacv2() {
    local archive has_package=yes folder=$game/Maps/SMAC_Maps
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python "$python" -P -c "import smacv2.env" >/dev/null 2>&1 ||
        has_package=no
    [[ $has_package == no || ! -s $folder/$SMACV2_MAP ]] || return 0
    open_work_folder
    archive=$work/smacv2-$SMACV2_COMMIT.zip
    download "$SMACV2_URL" "$archive"
    unpack "$archive" "$staging" "*/SMAC_Maps/$SMACV2_MAP"
    if [[ $has_package == no ]]; then
        "$python" -m pip install "${PINS[@]}" "$archive" || fail "pip failed for $python; fix that and run this script again"
    fi
    if [[ ! -s $folder/$SMACV2_MAP ]]; then
        find "$staging" -name "$SMACV2_MAP" -exec cp {} "$folder/.draft" \;
        mv "$folder/.draft" "$folder/$SMACV2_MAP" || fail "cannot add $SMACV2_MAP to $folder; make it writable"
    fi
}

main() {
    local program
    default_game=$HOME/StarCraftII
    if [[ $OSTYPE == darwin* ]]; then # the game notes its own place each time that it starts
        default_game=$(sed -n 's|^executable *= *\(.*\)/Versions/.*|\1|p' \
            "$HOME/Library/Application Support/Blizzard/StarCraft II/ExecuteInfo.txt" 2>/dev/null) || true
        default_game=${default_game:-/Applications/StarCraft II}
    fi
    read_options "$@"
    for program in curl unzip; do
        command -v "$program" >/dev/null || fail "$program is needed; install it and run this script again"
    done
    packages=$(python_packages 2>/dev/null) ||
        fail "cannot run $python; name the Python that runs sd-cql with --python"
    [[ $packages != unrelated ]] ||
        fail "$python has PyPI's smac, an unrelated optimiser that SMAC would replace; run '$python -m pip uninstall smac' or use another environment"
    [[ $replace_smac == no || $packages == missing ]] || packages=broken
    [[ $packages != own-broken ]] ||
        fail "$python has a SMAC of your own that cannot be imported; repair it, or pass --replace-smac"
    if [[ $packages == own ]]; then
        echo "Keeping your own SMAC. Pass --replace-smac for the original."
        packages=installed
    fi
    [[ $packages == installed ]] || "$python" -m pip --version >/dev/null 2>&1 ||
        fail "$python has no pip; run '$python -m ensurepip'"

    if has_game; then
        [[ -d $game/Versions/$GAME_BUILD ]] ||
            echo "Keeping the game in $game. It is not version 4.10, so results may differ from published ones."
    else
        [[ $OSTYPE == linux* ]] ||
            fail "Blizzard offers this download for Linux only; install the game with Battle.net and run this script again"
        [[ ! -e $game && ! -L $game ]] || [[ -d $game && -z $(ls -A "$game") ]] ||
            fail "$game exists but holds no complete game; move it away or choose another folder with --path"
        ! mountpoint -q "$game" 2>/dev/null ||
            fail "$game is a mount point, which cannot be filled in one step; use --path $game/StarCraftII"
        ask_for_licence
    fi
    if ! has_game || ! has_maps || [[ $packages != installed ]]; then install_what_is_missing; fi

    [[ $smacv2 == no ]] || add_smacv2
    echo "StarCraft II and the maps are in $game; pysc2 and SMAC are installed for $python."
    [[ $game -ef ${SC2PATH:-$default_game} ]] ||
        printf 'Add this to your shell profile:\n  export SC2PATH=%q\n' "$game"
}

main "$@"
