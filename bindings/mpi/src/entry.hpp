// The C functions. Each checks its arguments while it converts them to the parameters of a C++ function,
// and turns an exception into a code.
//
// | parameter                         | from                | refused where it is        |
// | communicator&, const datatype&... | a handle            | no such object             |
// | const info*...                    | a handle            | neither that nor null      |
// | int&, MPI_Request&...             | a pointer           | null                       |
// | string_view, those in `out`       | a pointer           | null                       |
// | any other                         | whatever converts   | so by its constructor      |
#pragma once

#include "arguments.hpp"
#include "handles.hpp"

#include <weft/this_thread.hpp>

#include <tuple>
#include <utility>

namespace weft_mpi {

// Gives the exception in flight to an error handler, and returns its code. Only a handler of the program's
// own throws, as those of C++ wrappers do.
[[gnu::cold]] int report(const char* call, handle_bits blamed);

template <class T, class... Choices>
concept one_of = (std::same_as<T, Choices> || ...);

template <class T>
[[gnu::always_inline]] inline T* not_null(T* argument, std::size_t position) {
    if (argument == nullptr) [[unlikely]]
        refuse(MPI_ERR_ARG, "argument ", position + 1, " is a null pointer");
    return argument;
}

template <class Parameter, class Argument>
[[gnu::always_inline]] inline Parameter convert(Argument argument, [[maybe_unused]] std::size_t position) {
    using target = std::remove_cv_t<std::remove_pointer_t<std::remove_reference_t<Parameter>>>;
    if constexpr (std::is_same_v<Parameter, Argument>)
        return argument;  // NOLINT(bugprone-branch-clone): the others convert
    else if constexpr (handled<target> && std::is_pointer_v<Parameter>)
        return argument == null_handle<Argument> ? nullptr : &require<target>(argument);
    else if constexpr (handled<target>)
        return require<target>(argument);
    else if constexpr (std::is_reference_v<Parameter>)
        return *not_null(argument, position);
    else if constexpr (one_of<Parameter, std::string_view, out::count, out::pointer, out::text>)
        return not_null(argument, position);
    else
        return argument;
}

template <class T>
concept has_error_handler = one_of<T, MPI_Comm, MPI_File, MPI_Win>;

// The first argument that has an error handler; or the only one, of MPI_Comm_free and its like.
inline handle_bits blamed_among() noexcept { return 0; }

template <class First, class... Rest>
[[gnu::always_inline]] inline handle_bits blamed_among([[maybe_unused]] First first,
                                                       [[maybe_unused]] Rest... rest) noexcept {
    if constexpr (has_error_handler<First>)
        return bits_of(first);
    else if constexpr (has_error_handler<std::remove_pointer_t<First>> && sizeof...(Rest) == 0)
        return first != nullptr ? bits_of(*first) : 0;
    else
        return blamed_among(rest...);
}

template <class Function>
struct parameters_of;
template <class Result, class... Parameters, bool Noexcept>
struct parameters_of<Result(Parameters...) noexcept(Noexcept)> {
    using type = std::tuple<Parameters...>;
};

template <class Function, std::size_t Position>
using parameter = std::tuple_element_t<Position, typename parameters_of<Function>::type>;

// Programs pass MPI_DATATYPE_NULL after a count of 0.
template <class Function, std::size_t Position, class... Arguments>
[[gnu::always_inline]] inline auto argument_at(const std::tuple<Arguments...>& all) noexcept {
    const auto given = std::get<Position>(all);
    if constexpr (Position > 0 && std::is_same_v<decltype(given), const MPI_Datatype>) {
        if constexpr (std::is_same_v<parameter<Function, Position - 1>, in::count>)
            if (given == MPI_DATATYPE_NULL && std::get<Position - 1>(all) == 0) [[unlikely]]
                return MPI_BYTE;
    }
    return given;
}

template <auto* Function, std::size_t... Positions, class... Arguments>
[[gnu::always_inline]] inline int enter(const char* name, std::index_sequence<Positions...> /*all*/,
                                        Arguments... arguments) {
    using function = std::remove_pointer_t<decltype(Function)>;
    const handle_bits blamed = blamed_among(arguments...);
    try {
        const weft::this_thread::named_call named(name);
        [[maybe_unused]] const std::tuple<Arguments...> all(arguments...);
        Function(
            convert<parameter<function, Positions>>(argument_at<function, Positions>(all), Positions)...);
        return MPI_SUCCESS;
    } catch (...) {
        return report(name, blamed);
    }
}

}  // namespace weft_mpi

// MPI_name as another name of PMPI_name, which a profiler may take over.
#define WEFT_MPI_ALIAS(name) extern "C" [[gnu::weak, gnu::alias("P" #name)]] decltype(::P##name) name

#define WEFT_MPI_NAMED_ENTRY(name, arity, ...)                                                             \
    extern "C" int P##name(WEFT_MPI_PARAMETERS_##arity(decltype(::P##name))) {                             \
        return weft_mpi::enter<__VA_ARGS__>(#name,                                                         \
                                            std::make_index_sequence<arity>() WEFT_MPI_ARGUMENTS_##arity); \
    }                                                                                                      \
    WEFT_MPI_ALIAS(name)

// Defines MPI_name and PMPI_name, with the `arity` parameters that mpi.h gives them, as calls of a function.
#define WEFT_MPI_ENTRY(name, arity, ...) WEFT_MPI_NAMED_ENTRY(MPI_##name, arity, __VA_ARGS__)

// Those, and their twins for large counts.
#define WEFT_MPI_COUNTED_ENTRY(name, arity, ...) \
    WEFT_MPI_ENTRY(name, arity, __VA_ARGS__);    \
    WEFT_MPI_ENTRY(name##_c, arity, __VA_ARGS__)

#define WEFT_MPI_PARAMETERS_0(call)
#define WEFT_MPI_PARAMETERS_1(call) weft_mpi::parameter<call, 0> a0
#define WEFT_MPI_PARAMETERS_2(call) WEFT_MPI_PARAMETERS_1(call), weft_mpi::parameter<call, 1> a1
#define WEFT_MPI_PARAMETERS_3(call) WEFT_MPI_PARAMETERS_2(call), weft_mpi::parameter<call, 2> a2
#define WEFT_MPI_PARAMETERS_4(call) WEFT_MPI_PARAMETERS_3(call), weft_mpi::parameter<call, 3> a3
#define WEFT_MPI_PARAMETERS_5(call) WEFT_MPI_PARAMETERS_4(call), weft_mpi::parameter<call, 4> a4
#define WEFT_MPI_PARAMETERS_6(call) WEFT_MPI_PARAMETERS_5(call), weft_mpi::parameter<call, 5> a5
#define WEFT_MPI_PARAMETERS_7(call) WEFT_MPI_PARAMETERS_6(call), weft_mpi::parameter<call, 6> a6
#define WEFT_MPI_PARAMETERS_8(call) WEFT_MPI_PARAMETERS_7(call), weft_mpi::parameter<call, 7> a7
#define WEFT_MPI_PARAMETERS_9(call) WEFT_MPI_PARAMETERS_8(call), weft_mpi::parameter<call, 8> a8
#define WEFT_MPI_PARAMETERS_10(call) WEFT_MPI_PARAMETERS_9(call), weft_mpi::parameter<call, 9> a9
#define WEFT_MPI_PARAMETERS_11(call) WEFT_MPI_PARAMETERS_10(call), weft_mpi::parameter<call, 10> a10
#define WEFT_MPI_PARAMETERS_12(call) WEFT_MPI_PARAMETERS_11(call), weft_mpi::parameter<call, 11> a11
#define WEFT_MPI_PARAMETERS_13(call) WEFT_MPI_PARAMETERS_12(call), weft_mpi::parameter<call, 12> a12

#define WEFT_MPI_ARGUMENTS_0
#define WEFT_MPI_ARGUMENTS_1 WEFT_MPI_ARGUMENTS_0, a0
#define WEFT_MPI_ARGUMENTS_2 WEFT_MPI_ARGUMENTS_1, a1
#define WEFT_MPI_ARGUMENTS_3 WEFT_MPI_ARGUMENTS_2, a2
#define WEFT_MPI_ARGUMENTS_4 WEFT_MPI_ARGUMENTS_3, a3
#define WEFT_MPI_ARGUMENTS_5 WEFT_MPI_ARGUMENTS_4, a4
#define WEFT_MPI_ARGUMENTS_6 WEFT_MPI_ARGUMENTS_5, a5
#define WEFT_MPI_ARGUMENTS_7 WEFT_MPI_ARGUMENTS_6, a6
#define WEFT_MPI_ARGUMENTS_8 WEFT_MPI_ARGUMENTS_7, a7
#define WEFT_MPI_ARGUMENTS_9 WEFT_MPI_ARGUMENTS_8, a8
#define WEFT_MPI_ARGUMENTS_10 WEFT_MPI_ARGUMENTS_9, a9
#define WEFT_MPI_ARGUMENTS_11 WEFT_MPI_ARGUMENTS_10, a10
#define WEFT_MPI_ARGUMENTS_12 WEFT_MPI_ARGUMENTS_11, a11
#define WEFT_MPI_ARGUMENTS_13 WEFT_MPI_ARGUMENTS_12, a12
