! Fortran coarrays, which OpenCoarrays turns into one-sided calls: a lock, an operation and an unlock
! for each reference to another image.
!
!   coarrays [ROUNDS [heat|gather]]
!
! `heat` is a stencil with a halo exchange, on a coarray, which is an allocated window. `gather` reads
! scattered elements of an allocatable component, which lies in a dynamic window, as a code on an
! unstructured mesh does. Prints the milliseconds of each, after checking every element of its result.
program coarrays
    use, intrinsic :: iso_fortran_env, only: int64, real64
    implicit none
    type :: mesh_part
        integer, allocatable :: values(:)
    end type
    type(mesh_part) :: part[*]
    integer :: rounds, left, right, status
    integer(int64) :: start
    real(real64) :: milliseconds
    character(16) :: argument

    rounds = 1
    status = 0
    call get_command_argument(1, argument)
    if (argument /= '') read (argument, *, iostat=status) rounds
    if (status /= 0 .or. rounds < 1) error stop 'usage: coarrays [ROUNDS [heat|gather]]'

    left = modulo(this_image() - 2, num_images()) + 1
    right = modulo(this_image(), num_images()) + 1
    call get_command_argument(2, argument)
    if (argument /= 'gather') call heat
    if (argument /= 'heat') call gather

contains

    ! Each image has a strip of a periodic grid. A sine wave keeps its shape, and decays at a known rate.
    subroutine heat
        integer, parameter :: rows = 256, columns = 16, steps = 200
        real(real64), allocatable :: grid(:, :)[:]
        real(real64) :: wave(rows, columns), angle, decay
        integer :: row, column, step

        angle = 2 * acos(-1.0_real64) / (columns * num_images())
        do column = 1, columns
            wave(:, column) = [(row, row = 1, rows)] * sin(angle * (this_image() * columns + column))
        end do
        allocate (grid(rows, 0:columns + 1)[*])
        grid(:, 1:columns) = wave

        call start_clock
        do step = 1, rounds * steps
            grid(:, columns + 1)[left] = grid(:, 1)
            grid(:, 0)[right] = grid(:, columns)
            sync all
            grid(:, 1:columns) = (grid(:, 0:columns - 1) + 62 * grid(:, 1:columns) &
                                  + grid(:, 2:columns + 1)) / 64
            sync all
        end do
        call stop_clock

        decay = ((62 + 2 * cos(angle)) / 64)**(rounds * steps)
        if (.not. all(abs(grid(:, 1:columns) - decay * wave) < 1e-9_real64)) error stop 'heat is wrong'
        call report('heat')
    end subroutine

    subroutine gather
        integer, parameter :: owned = 4096, ghosts = 500
        integer :: ghost, place, value, i

        allocate (part%values(owned))
        part%values = [(this_image() * owned + i, i = 1, owned)]

        call start_clock
        do ghost = 1, rounds * ghosts
            place = modulo(modulo(ghost, owned) * 1237, owned) + 1
            value = part[right]%values(place)
            if (value /= right * owned + place) error stop 'gather is wrong'
        end do
        call stop_clock
        call report('gather')
    end subroutine

    subroutine start_clock
        sync all
        call system_clock(start)
    end subroutine

    subroutine stop_clock
        integer(int64) :: now, ticks_per_second
        sync all
        call system_clock(now, ticks_per_second)
        milliseconds = 1e3_real64 * (now - start) / ticks_per_second
    end subroutine

    subroutine report(name)
        character(*), intent(in) :: name
        sync all ! every image has checked its part
        if (this_image() == 1) print '(a, f12.3)', name, milliseconds
    end subroutine
end program
