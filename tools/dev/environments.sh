# shellcheck shell=bash
# Installs the conda-forge environments of `./dev`, which sources this file after setting $root.

mkdir -p "$root/build" "${GRAPHOPT_ENVS:-$root/build}"
environments=$(cd "${GRAPHOPT_ENVS:-$root/build}" && pwd -P)

# Prints the path of a conda client, after installing micromamba if there is none.
conda_client() {
  local name bootstrap=$environments/bootstrap
  for name in micromamba mamba conda; do
    type -P "$name" && return
  done
  if [[ ! -e $bootstrap/complete ]]; then
    echo "dev: found no micromamba, mamba or conda; installing micromamba into $bootstrap" >&2
    rm -rf "$bootstrap"
    # `set -e` does not reach into a command substitution, hence the chain.
    python3 -m venv "$bootstrap/venv" >&2 &&
      "$bootstrap/venv/bin/pip" install --quiet --disable-pip-version-check 'py-rattler>=0.15,<1' >&2 &&
      "$bootstrap/venv/bin/python" "$root/tools/dev/install_micromamba.py" "$bootstrap/micromamba" >&2 &&
      touch "$bootstrap/complete" || {
      echo "dev: could not install micromamba; install it, or Python 3 with its venv module, and run again" >&2
      return 1
    }
  fi
  echo "$bootstrap/micromamba/bin/micromamba"
}

# install_environment PREFIX FILE: creates PREFIX, completes it or updates it in place.
install_environment() {
  local prefix=$1 file=$2 client
  client=$(conda_client)
  echo "dev: installing ${file#"$root"/} into $prefix" >&2
  # With a history file any folder is an environment, so one command serves new, interrupted and outdated ones.
  mkdir -p "$prefix/conda-meta"
  touch "$prefix/conda-meta/history"
  local -x PIP_ROOT_USER_ACTION=ignore
  if [[ $client == */micromamba ]]; then
    "$client" install --yes --quiet --prefix "$prefix" --file "$file" --override-channels --channel conda-forge >&2
  else
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env update --quiet --prefix "$prefix" --file "$file" >&2
  fi
}

# ensure_environment NAME FILE: afterwards build/NAME holds what FILE lists.
ensure_environment() {
  local prefix=$environments/$1 link=$root/build/$1 file=$2 digest
  local stamp=$prefix/.installed
  digest=$(sha256sum <"$file")
  if [[ $(cat "$stamp" 2>/dev/null) != "$digest" ]]; then
    (
      flock 9
      # Another checkout may have done the work while this one waited.
      [[ $(cat "$stamp" 2>/dev/null) != "$digest" ]] || exit 0
      rm -f "$stamp"
      install_environment "$prefix" "$file"
      echo "$digest" >"$stamp"
    ) 9>"$environments/.install.lock"
  fi
  # Every checkout reaches a shared environment by the same relative path, which keeps cache keys equal.
  if [[ ! $link -ef $prefix ]]; then
    if [[ -d $link && ! -L $link ]]; then
      echo "dev: $link is in the way of the shared $prefix; delete it or unset GRAPHOPT_ENVS" >&2
      return 1
    fi
    ln -sfn "$prefix" "$link"
  fi
}
