// The hash tables of all layers. Those of abseil cannot even be destroyed once an allocation has failed in them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "absl/container/hash_container_defaults.h"

namespace graphopt {

template <typename Key, typename Mapped, typename Hash = absl::DefaultHashContainerHash<Key>,
          typename Equal = absl::DefaultHashContainerEq<Key>>
using HashMap = boost::unordered_flat_map<Key, Mapped, Hash, Equal>;

template <typename Key, typename Hash = absl::DefaultHashContainerHash<Key>,
          typename Equal = absl::DefaultHashContainerEq<Key>>
using HashSet = boost::unordered_flat_set<Key, Hash, Equal>;

}  // namespace graphopt
