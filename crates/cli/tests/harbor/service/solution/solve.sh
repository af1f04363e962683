#!/bin/bash
echo hello | tee /etc/greeting >greeting
