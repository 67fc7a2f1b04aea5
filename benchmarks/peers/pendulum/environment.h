// Names rl-tools' own C++ Pendulum as the environment that its Python package compiles against.
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>

template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<
    rl_tools::rl::environments::pendulum::Specification<T, TI, rl_tools::rl::environments::pendulum::DefaultParameters<T>>>;
