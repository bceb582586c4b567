// All that the target weft::compiled builds.
#include <weft/src.hpp>
