// Whether a call keeps to the order of the legacy stream, told from its arguments.
#pragma once

#include <algorithm>
#include <span>

#include "shim/hooks/call.hpp"

namespace corral::hooks {

template <class Argument>
constexpr bool names_stream = std::is_same_v<Argument, CUstream> || std::is_same_v<Argument, CUstream*> ||
                              std::is_same_v<Argument, const CUlaunchConfig*>;

inline bool keeps_order(const Variant& variant, CUstream stream) {
  return stream == CU_STREAM_LEGACY || (stream == nullptr && !variant.per_thread);
}

/// It makes a stream, to which work may go that no hook sees.
inline bool keeps_order(const Variant& /*variant*/, CUstream* /*made*/) { return false; }

/// A kernel may be allowed to start before the one ahead of it has ended.
inline bool keeps_order(const Variant& variant, const CUlaunchConfig* config) {
  if (config == nullptr) return true;
  const std::span attributes(config->attrs, config->attrs != nullptr ? config->numAttrs : 0);
  return keeps_order(variant, config->hStream) &&
         std::none_of(attributes.begin(), attributes.end(), [](const CUlaunchAttribute& attribute) {
           return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                  attribute.value.programmaticStreamSerializationAllowed != 0;
         });
}

template <class... Arguments>
bool all_keep_order(const Variant& variant, Arguments... arguments) {
  const auto keeps = [&]<class Argument>(Argument argument) {
    if constexpr (names_stream<Argument>) return keeps_order(variant, argument);
    return true;
  };
  return (names_stream<Arguments> || ...) ? (keeps(arguments) && ...) : !variant.per_thread;
}

}  // namespace corral::hooks
